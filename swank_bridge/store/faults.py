"""Naming the cause when the disk takes no more files."""

import errno
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_folder, state_home, try_writing

_CANNOT_STORE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)
_REMEDY = "Mend that, or set SWANK_BRIDGE_HOME to another folder."


def require_room(*names: str) -> Path:
    """Return a folder as `state_folder` does, or raise the reason why it takes no more files."""
    try:
        folder = state_folder(*names)
        try_writing(folder)
    except OSError as error:
        problem = f"The state folder {state_home()} cannot be written: {error.strerror}."
        raise BridgeError("storage", f"{problem} {_REMEDY}") from None
    return folder


def unexpected(error: Exception) -> BridgeError:
    """Return what to say of an exception that nothing handled. A bad disk is not our fault."""
    if isinstance(error, OSError):
        if isinstance(error.filename, str) and Path(error.filename).is_relative_to(state_home()):
            return BridgeError("storage", f"{error.filename}: {error.strerror}. {_REMEDY}")
        if error.errno in _CANNOT_STORE:
            return BridgeError("storage", f"A file cannot be written: {error}.")
    return BridgeError("internal", f"{error!r}. The log has the details.")
