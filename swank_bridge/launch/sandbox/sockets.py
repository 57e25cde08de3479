"""The bridge's way into the sandbox's network: the sockets that entry.py hands out."""

import contextlib
import socket
import sys

import trio

from swank_bridge.launch.sandbox.entry import SOCKETS


class SocketPool:
    seconds = 0.0

    def __init__(self) -> None:
        self.secret: str | None = None
        self.port = 0
        self._outside, self.inside = socket.socketpair()
        self._outside.setblocking(False)
        self._sockets: list[socket.socket] = []

    def collect(self) -> bool:
        """Take the sockets. Return whether they came, as they do if the sandbox was set up."""
        if sys.platform != "linux":
            return False
        with contextlib.suppress(BlockingIOError):
            for descriptor in socket.recv_fds(self._outside, 1, SOCKETS)[1]:
                self._sockets.append(socket.socket(fileno=descriptor))
                self._sockets[-1].set_inheritable(False)
        return bool(self._sockets)

    async def open(self) -> trio.abc.Stream:
        if not self._sockets:
            raise OSError("no sockets are left")
        unused = trio.socket.from_stdlib_socket(self._sockets.pop())
        try:
            await unused.connect(("127.0.0.1", self.port))
        except BaseException:
            unused.close()
            raise
        return trio.SocketStream(unused)

    async def recover(self) -> bool:
        return False

    def close(self) -> None:
        for each in (self._outside, self.inside, *self._sockets):
            each.close()
        self._sockets = []
