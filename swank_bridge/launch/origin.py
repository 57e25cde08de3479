"""Where an image comes from. The base class is an image that somebody else started.

Whatever depends on where a Lisp runs is asked of its origin, by these methods.
"""

import re
from pathlib import Path
from typing import NamedTuple

import trio

from swank_bridge.backends.interface import LOOPBACK, Backend, Listener, Pipes, SwankAddress
from swank_bridge.backends.repl import ReplBackend
from swank_bridge.backends.swank import SwankBackend
from swank_bridge.errors import BridgeError
from swank_bridge.profile import Profile
from swank_bridge.protocol.records import Identity


class Listening(NamedTuple):
    """How Emacs and other bridges can join a Lisp of ours."""

    address: SwankAddress
    pid: int  # Of a process that lives as long as the Lisp, and ends it on SIGTERM.
    container: str | None = None


class Origin:
    owned = False  # Whether we may end it.
    borrowed = False  # Whether it was shared or kept, and so is forgotten when it goes away.
    kept = False  # Whether it is meant to outlive us.
    disposable = False  # Whether it is for trying things in, so that nothing of it is stored.
    confined = False  # Whether it runs in the sandbox.
    contained = False  # Whether it runs in a container.
    scratch: str | None = None  # The Lisp's name for a private folder that ends with it.
    falls_back = False  # Whether a plain REPL on this machine may stand in for it.
    reconnects = True  # Whether the same Lisp can be reached again once a connection has ended.
    address: SwankAddress | None = None  # Of a listener that we attach to, once that is known.
    project: Path | None = None  # The project that it was shared for.
    parent: "Origin | None" = None  # Another way into the same Lisp, with which this one ends.

    @property
    def port(self) -> int | None:
        """The port of its SWANK listener, if that is known."""
        return self.address.port if self.address else None

    @property
    def is_local(self) -> bool:
        """Whether the Lisp that we have reached seems to be a plain process of this machine."""
        return self._is_here(self.address)

    def _is_here(self, address: SwankAddress | None) -> bool:
        if address is None or self.confined or self.contained:
            return False
        return address.host in (*LOOPBACK, "::1") and not (address.remote or address.opener)

    def describe(self) -> str:
        return f"attached at {self.address}" if self.address else "to be attached"

    def disown(self) -> None:
        self.owned, self.borrowed = False, True

    async def reach(self) -> SwankAddress | Pipes:
        """Say how to connect, after starting the Lisp if that is ours to do and none runs."""
        assert self.address is not None
        return self.address

    async def connect(self, nursery: trio.Nursery, profile: Profile, listener: Listener) -> Backend:
        """Open a backend, whose tasks run in `nursery`."""
        endpoint = await self.reach()
        if isinstance(endpoint, Pipes):
            return await ReplBackend.connect(nursery, profile, endpoint, listener)
        return await SwankBackend.connect(nursery, endpoint, listener)

    def listening(self, identity: Identity) -> Listening | None:
        return None

    def web_address(self) -> tuple[str, int] | None:
        """Return the host and port of the Lisp's own web server, if we may reach one."""
        return None

    def other_routes(self) -> list[str]:
        """Name the ways into the Lisp that we have beside the connection."""
        return []

    async def exit_report(self, seconds: float) -> str | None:
        """Say how the Lisp ended and what it last printed, if it does end within `seconds`."""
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
        """End a confined Lisp at once. Its exit report gives the reason."""

    async def stop(self) -> None:
        """End the Lisp, if it is ours."""


class Attached(Origin):
    def __init__(self, address: SwankAddress) -> None:
        self.address = address


def parse_address(text: str) -> SwankAddress:
    """Read HOST:PORT, [IPV6]:PORT or a bare PORT."""
    match = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:\s]*)):)?(\d{1,5})", text.strip())
    if not match or not 0 < int(match[3]) < 65536:
        raise BridgeError(
            "bad-argument", f'"{text}" is not an address. Write HOST:PORT, as in 127.0.0.1:4005.'
        )
    return SwankAddress(match[1] or match[2] or "127.0.0.1", int(match[3]))
