"""Where our files are, and how the stored ones are written."""

import contextlib
import os
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).parent
RUNTIME = _PACKAGE / "runtime"

_WRITERS = 16  # More than are ever at work in one folder.
_ROOM_BYTES = 64_000  # Enough for the log and the record of a start.


def expand_home(name: str | Path) -> Path:
    """Expand `~` as a shell does. `Path.expanduser` raises for a user who does not exist."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def may_be_project(folder: Path) -> bool:
    """The root and the home folder are where clients start a server that has no project."""
    return folder not in (Path(folder.anchor), Path.home().resolve())


def shipped(name: str) -> Path:
    """Return a folder that the wheel carries inside the package and a checkout has beside it."""
    installed = _PACKAGE / "shipped" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def state_home() -> Path:
    """Return the state folder.

    MCP clients start servers with a bare environment, so XDG variables are not consulted:
    Emacs and the bridge would disagree about where the folder is.
    """
    chosen = os.environ.get("SWANK_BRIDGE_HOME")
    return expand_home(chosen).absolute() if chosen else Path.home() / ".swank-bridge"


def state_folder(*names: str) -> Path:
    """Return a folder inside the state folder, made private to the user if it is new."""
    folder = state_home()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in names:
        folder /= name
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def try_writing(folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(_ROOM_BYTES))


def user_profiles() -> Path:
    """Return the folder of the user's own profiles, which need not exist."""
    chosen = os.environ.get("XDG_CONFIG_HOME")
    return (Path(chosen) if chosen else Path.home() / ".config") / "swank-bridge" / "profiles"


def cache_folder() -> Path:
    """Return the folder for files that can be made again."""
    chosen = os.environ.get("XDG_CACHE_HOME")
    folder = (Path(chosen) if chosen else Path.home() / ".cache") / "swank-bridge"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def prune(folder: Path, pattern: str, *, keep: int) -> None:
    """Delete all but the newest of the files that match."""
    ages: dict[Path, float] = {}
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):  # Another bridge may be quicker.
            ages[path] = path.stat().st_mtime
    for path in sorted(ages, key=ages.__getitem__)[:-keep]:
        with contextlib.suppress(PermissionError):  # Windows keeps a file that is open.
            path.unlink(missing_ok=True)


def replace_file(path: Path, text: str) -> None:
    """Write a private file so that a reader sees the old text or the new, never a part."""
    prune(path.parent, ".*.tmp", keep=_WRITERS)  # A killed writer leaves its scratch file.
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(scratch).replace(path)
    except BaseException:
        Path(scratch).unlink(missing_ok=True)
        raise
