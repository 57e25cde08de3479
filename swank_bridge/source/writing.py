"""What writing any file of the project takes, whether it is source or a drawing."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from swank_bridge.errors import BridgeError


def require_inside(path: Path, project: Path) -> None:
    """Neither may have a link in it."""
    if not path.is_relative_to(project):
        raise BridgeError(
            "bad-argument", f"{path} is outside the project, {project}. Name a file inside it."
        )


def is_read_only(path: Path) -> bool:
    """The mode counts too, since root has access to everything."""
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


@contextlib.contextmanager
def replacing(path: Path, data: bytes) -> Iterator[Path]:
    """Yield a scratch file with `data` and the mode of `path`, whose place it then takes."""
    scratch, exists = path.with_name(f".{secrets.token_hex(8)}.tmp"), path.exists()
    try:
        with open(scratch, "xb", opener=partial(os.open, mode=0o600 if exists else 0o666)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            shutil.copymode(path, scratch)
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def unwritten(path: Path, error: OSError) -> BridgeError:
    return BridgeError("storage", f"{path} cannot be written, and is unchanged: {error.strerror}.")
