"""Finding a profile by name or path, and following what it extends."""

import os
from pathlib import Path

from swank_bridge import folders
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.profile.document import Document, bad_profile, read_document
from swank_bridge.profile.schema import Profile
from swank_bridge.profile.validate import check_header, validate

DEFAULT_PROFILE = "sbcl"
_SUFFIXES = (".yaml", ".yml")


def load_profile(name_or_file: str) -> Profile:
    """Load a profile, with all that it inherits."""
    if names_a_file(name_or_file):
        path = _absolute(name_or_file, Path())
    elif found := _find(name_or_file):
        path = found
    else:
        raise BridgeError("bad-profile", _unknown(name_or_file))
    return validate(_resolve(path, ()))


def list_profiles() -> dict[str, Profile | BridgeError]:
    """Load every profile, in order of name. A broken one is given as its error."""
    profiles: dict[str, Profile | BridgeError] = {}
    for name in _names():
        try:
            profiles[name] = load_profile(name)
        except BridgeError as error:
            profiles[name] = error
    return profiles


def names_a_file(text: str) -> bool:
    """Tell a profile's file, which has a slash or a YAML suffix, from a profile's name."""
    return "/" in text or os.sep in text or text.lower().endswith(_SUFFIXES)


def _resolve(path: Path, descendants: tuple[Path, ...]) -> Document:
    """Read `path` and merge it over its ancestors. `descendants` are the files that led here."""
    document = read_document(path)
    check_header(document)
    launch = document.data.get("launch")
    for key in ("swank", "core", "load"):
        if isinstance(launch, dict) and isinstance(file := launch.get(key), str):
            launch[key] = _absolute(file, path.parent) if file else None

    if not (parent := document.data.get("extends")):
        return document.over(Document(path))
    base = _resolve(_find_parent(document, parent, descendants), (*descendants, path))
    if base.path.stem.lower() != path.stem.lower():
        base.data.pop("fallback", None)  # The parent's fallback lacks this profile's changes.
    if isinstance(launch, dict) and not isinstance(base.data.get("launch"), dict):
        if isinstance(container := base.data.get("container"), dict):
            container.pop("image", None)  # It would be used instead of this profile's own launch.
        if "command" not in launch and (launch.get("core") or launch.get("load")):
            default = folders.shipped("profiles") / f"{DEFAULT_PROFILE}.yaml"
            base.data["launch"] = read_document(default).data["launch"]
    return document.over(base)


def _find_parent(document: Document, parent: str, descendants: tuple[Path, ...]) -> Path:
    path = document.path
    base = _absolute(parent, path.parent) if names_a_file(parent) else _find(parent, but=path)
    if base is None and parent.lower() == path.stem.lower():
        raise document.error(("extends",), "the profile extends itself. Name another profile.")
    if base is None:
        raise document.error(("extends",), _unknown(parent))
    if not os.path.isfile(base):  # noqa: PTH113 - unlike Path's, this one never raises
        raise document.error(("extends",), f"there is no file {base}. Check the path.")
    chain = (*descendants, path)
    if any(base.samefile(seen) for seen in chain):
        loop = " -> ".join(link.stem for link in (*chain, base))
        raise document.error(("extends",), f"the profiles form a loop: {loop}. Remove one link.")
    return base


def _absolute(file: str, folder: Path) -> Path:
    return (folder / folders.expand_home(file)).absolute()


def _folders() -> tuple[Path, Path]:
    return folders.user_profiles(), folders.shipped("profiles")


def _files(folder: Path) -> list[Path]:
    # Editors leave lock files and such that begin with a dot.
    files = (file.absolute() for file in folder.glob("[!.]*"))
    return sorted(file for file in files if file.suffix.lower() in _SUFFIXES)


def _names() -> list[str]:
    return sorted({file.stem.lower() for folder in _folders() for file in _files(folder)})


def _find(name: str, but: Path | None = None) -> Path | None:
    """Return the user's profile of that name, or else ours."""
    for folder in _folders():
        files = [file for file in _files(folder) if file.stem.lower() == name.strip().lower()]
        if len(files) > 1:
            raise bad_profile(files[0], f"{files[1]} has the same name. Remove or rename one.")
        if files and not (but and files[0].resolve() == but.resolve()):
            return files[0]
    return None


def _unknown(name: str) -> str:
    return (
        f'No profile is named "{name}". {suggest(name, _names())} '
        f"Your own profiles go in {folders.user_profiles()}."
    )
