"""Saving a picture or a drawing inside the project. Tools do so through `images.access`."""

import stat
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.source.writing import is_read_only, replacing, require_inside, unwritten

_FORMATS = {".png": "png", ".pdf": "pdf", ".dxf": "dxf", ".jpg": "jpeg", ".jpeg": "jpeg"}


@dataclass(frozen=True)
class Target:
    path: Path  # With no link in it.
    format: str
    exists: bool


def locate(name: str, project: Path) -> Target:
    """Return where `name` leads from the project's real folder, if a drawing may be saved there."""
    if (format_ := _FORMATS.get(Path(name).suffix.lower())) is None:
        raise BridgeError(
            "bad-argument",
            f"The extension chooses the format, so end {name!r} in one of {' '.join(_FORMATS)}.",
        )
    try:
        path = (project / expand_home(name)).resolve()
        require_inside(path, project)
        if _FORMATS.get(path.suffix.lower()) != format_:
            raise BridgeError("bad-argument", f"{name} is a link to {path}. Choose another name.")
        mode = path.stat().st_mode
    except FileNotFoundError:
        return Target(path, format_, exists=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise BridgeError("bad-argument", f"{name!r} cannot name a file: {error}.") from None
    if not stat.S_ISREG(mode):
        raise BridgeError("bad-argument", f"{path} is not a regular file. Choose another name.")
    if is_read_only(path):
        raise BridgeError("bad-argument", f"{path} is read-only. Choose another name.")
    return Target(path, format_, exists=True)


def write(target: Target, data: bytes) -> None:
    """Write atomically, making any folders. A file that is replaced keeps its mode."""
    try:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target.path, data):
            pass
    except OSError as error:
        raise unwritten(target.path, error) from None
