"""Where SWANK's source is on this machine.

The copy that the user's Emacs has comes first, because SLIME wants a server of its own version.
"""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.launch.windows import NATIVE_WINDOWS
from swank_bridge.profile import install_command

LOADER = "swank-loader.lisp"
_CLONE = "~/common-lisp/slime"
VARIABLE = "SWANK_BRIDGE_SWANK"

# Patterns for the folder. Those in the first two tables are relative to the home directory.
_EMACS = [
    f"{emacs}/{packages}"
    for emacs in (".emacs.d", ".config/emacs")
    for packages in (
        "elpa/slime-[0-9]*",
        "elpa/slime",
        "elpa/*/*/slime-[0-9]*",  # Spacemacs
        "straight/repos/slime",
        ".local/straight/repos/slime",  # Doom
        "elpaca/repos/slime",
        "elpaca/sources/slime",
    )
]
_QUICKLISP = [
    f"{quicklisp}/{software}"
    for quicklisp in ("quicklisp", ".quicklisp", ".roswell/lisp/quicklisp")
    for software in ("local-projects/slime*", "dists/*/software/slime-*")
] + [".roswell/lisp/slime/*"]
_SYSTEM = [
    f"{prefix}/share/{folder}"
    for prefix in ("/usr/local", "/opt/homebrew", "/opt/local", "/usr")
    for folder in (
        "common-lisp/source/slime*",
        "common-lisp/source/swank",
        "emacs/site-lisp/slime*",
    )
]

# As in ASDF, two final slashes mean the whole tree.
_ASDF = ["~/common-lisp//", "~/.local/share/common-lisp/source//"]
_DIRECTIVE = re.compile(r'\(:(tree|directory)\s+(\(:home\s+)?(?:#p)?"([^"]+)"', re.IGNORECASE)


def find_swank(given: Path | None) -> Path | None:
    """Return the folder that holds swank-loader.lisp, or None if there is none to be found."""
    if given is not None:
        return _check(given, "--swank or the profile's launch.swank")
    if chosen := os.environ.get(VARIABLE):
        return _check(Path(chosen), VARIABLE)
    return next(filter(None, map(_newest, _patterns())), None)


def swank_install_hint() -> str:
    """Return the command that installs SWANK on this system."""
    folder = f'"{expand_home(_CLONE)}"' if NATIVE_WINDOWS else _CLONE  # cmd does not expand ~.
    clone = f"git clone https://github.com/slime/slime {folder}"
    return install_command({"apt": "cl-swank"}) or clone


def _check(path: Path, source: str) -> Path:
    """Accept the folder that the user named, or the loader inside it."""
    path = expand_home(path).absolute()
    folder = path.parent if path.name == LOADER else path
    if os.access(folder / LOADER, os.R_OK):
        return folder
    raise BridgeError(
        "start-failed",
        f"{source} names {path}, which has no readable {LOADER}. "
        "Name SLIME's own folder, or leave the setting out and SWANK will be looked for.",
    )


def _patterns() -> Iterator[str]:
    # On Windows, Emacs's home is one of the first two, and Python's is neither.
    homes = (os.environ.get("HOME"), os.environ.get("APPDATA"), str(Path.home()))
    for home in dict.fromkeys(filter(None, homes)):
        yield from (f"{glob.escape(home)}/{pattern}" for pattern in (*_EMACS, *_QUICKLISP))
    for entry in (*_ASDF, *_source_registry()):
        folder = glob.escape(str(expand_home(entry))).rstrip("/")
        # Two levels of a tree are enough: the boot file asks ASDF itself when we find nothing.
        yield from (folder + "/*" * depth for depth in range(3 if entry.endswith("//") else 1))
    yield from _SYSTEM


def _source_registry() -> Iterator[str]:
    """Yield the folders that CL_SOURCE_REGISTRY and ASDF's configuration files name."""
    variable = os.environ.get("CL_SOURCE_REGISTRY", "").strip()
    if variable.startswith("("):
        yield from _directives(variable)
    else:
        yield from filter(None, variable.split(os.pathsep))
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "common-lisp")
    for pattern in ("source-registry.conf", "source-registry.conf.d/*.conf"):
        for file in sorted(settings.glob(pattern)):
            with contextlib.suppress(OSError):
                yield from _directives(file.read_text(encoding="utf-8", errors="replace"))


def _directives(text: str) -> Iterator[str]:
    for kind, in_home, path in _DIRECTIVE.findall(re.sub(r"(?m)^\s*;.*", "", text)):
        yield (
            ("~/" if in_home else "") + path.rstrip("/") + ("//" if kind.lower() == "tree" else "")
        )


def _newest(pattern: str) -> Path | None:
    loaders = glob.glob(f"{pattern}/{LOADER}")  # noqa: PTH207 - the pattern is absolute
    return max((Path(loader).absolute().parent for loader in loaders), key=_version, default=None)


def _version(folder: Path) -> list[int]:
    """Order as Emacs does: 2.9, then 2.30, then a dated snapshot such as 20240125.1336."""
    return [int(number) for number in re.findall(r"\d+", folder.name)]
