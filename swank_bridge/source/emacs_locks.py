"""Emacs marks a file that has unsaved changes with a link called .#FILE beside it."""

import re
import socket
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.processes import process_exists


def require_unlocked(path: Path) -> None:
    lock = path.with_name(f".#{path.name}")
    try:  # Where there are no links, it is a plain file with the same text.
        holder = str(lock.readlink()) if lock.is_symlink() else lock.read_text(errors="replace")
    except OSError:
        return
    parts = re.fullmatch(r".*@(?P<host>.*)\.(?P<pid>\d+)(:-?\d+)?\s*", holder)
    if parts and parts["host"] == socket.gethostname() and not process_exists(int(parts["pid"])):
        return  # That Emacs has died.
    raise BridgeError(
        "declined",
        f"The person has unsaved changes to {path.name} in Emacs: its lock {lock.name} names "
        f"{holder[:100]}. Nothing was written. Ask them to save it.",
    )
