"""Where an image comes from. The base class is an image that somebody else started."""

import re

from swank_bridge.backends.interface import Endpoint, SwankAddress
from swank_bridge.errors import BridgeError


class Origin:
    owned = False  # Whether we may end it.
    lent = False  # Whether it was on offer, and is given up once it is not.
    kept = False  # Whether it is meant to outlive us.
    confined = False  # Whether it runs in the sandbox.
    falls_back = False  # Whether a plain REPL on this machine may stand in for it.
    reconnects = True  # Whether the same Lisp can be reached again once a connection has ended.

    @property
    def port(self) -> int | None:
        """The port of its SWANK listener, if that is known."""
        return None

    def describe(self) -> str:
        raise NotImplementedError

    def disown(self) -> None:
        self.owned, self.lent = False, True

    async def reach(self) -> Endpoint:
        """Say how to connect, after starting the Lisp if that is ours to do and none runs."""
        raise NotImplementedError

    async def obituary(self, patience: float) -> str | None:
        """Say how the Lisp ended and what it last printed, if it does end within `patience`."""
        return None

    def read_output(self) -> str:
        """Return what the process has printed outside any job since the last call."""
        return ""

    def latest_line(self) -> str:
        """Return a sign of progress from a Lisp that is starting."""
        return ""

    async def release(self) -> None:
        """Let go of the Lisp. One of ours then ends by itself once nobody is connected."""

    def kill(self, reason: str) -> None:
        """End a confined Lisp at once. Its obituary gives the reason."""

    async def stop(self) -> None:
        """End the Lisp, if it is ours."""


class Attached(Origin):
    def __init__(self, address: SwankAddress) -> None:
        self.address = address

    @property
    def port(self) -> int:
        return self.address.port

    def describe(self) -> str:
        return f"attached at {self.address}"

    async def reach(self) -> Endpoint:
        return self.address


def parse_address(text: str) -> SwankAddress:
    """Read HOST:PORT, [IPV6]:PORT or a bare PORT."""
    match = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:\s]*)):)?(\d{1,5})", text.strip())
    if not match or not 0 < int(match[3]) < 65536:
        raise BridgeError(
            "bad-argument", f'"{text}" is not an address. Write HOST:PORT, as in 127.0.0.1:4005.'
        )
    return SwankAddress(match[1] or match[2] or "127.0.0.1", int(match[3]))
