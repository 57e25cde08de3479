"""What native Windows cannot do. docs/reference/support.md has the list."""

import sys

from swank_bridge.errors import BridgeError

NATIVE_WINDOWS = sys.platform == "win32"
IN_WSL = "run the bridge inside WSL"


def refuse_on_windows(what: str, instead: str) -> None:
    """`instead` is a remedy that needs no WSL, as a sentence without its full stop."""
    if NATIVE_WINDOWS:
        raise BridgeError(
            "unsupported", f"{what} cannot work on native Windows. {instead}, or {IN_WSL}."
        )
