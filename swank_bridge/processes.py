"""The operating system's processes."""

import os
import sys
from pathlib import Path


def process_exists(pid: int) -> bool:
    if sys.platform == "win32":
        return True  # There, signal 0 would end it. A failed connection clears the record.
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        return True
    try:  # An orphan that nobody reaps, as in a container without an init.
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return True
