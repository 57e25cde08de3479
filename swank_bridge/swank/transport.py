"""The byte stream under a connection: an ordered queue going out, prompt ACKs coming in."""

import contextlib
import os
import socket
import sys

import trio

_TCP_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)
_RECEIVE_SIZE = 65536


class Transport:
    """No sender ever waits, so none can be cancelled halfway through a frame."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._queue: list[bytes] = []
        self._finishing = False
        self._idle_writer = trio.lowlevel.ParkingLot()
        # A SocketStream has turned TCP_NODELAY on by itself.
        self._socket = stream.socket if isinstance(stream, trio.SocketStream) else None

    def queue(self, frame: bytes) -> None:
        # Going round the idle writer lets the Lisp begin a few turns of the event loop sooner.
        if self._idle_writer and self._socket is not None and sys.platform != "win32":
            with contextlib.suppress(OSError):  # The writer will wait, or meet the same error.
                frame = frame[os.write(self._socket.fileno(), frame) :]
        if frame:
            self._queue.append(frame)
            self._idle_writer.unpark_all()

    def finish(self) -> None:
        """Make `write_queued` return once the queue is empty."""
        self._finishing = True
        self._idle_writer.unpark_all()

    async def write_queued(self) -> None:
        while self._queue or not self._finishing:
            if self._queue:
                data = b"".join(self._queue)
                self._queue.clear()
                await self._stream.send_all(data)
            else:
                await self._idle_writer.park()

    async def receive(self) -> bytes | bytearray:
        # SWANK leaves Nagle's algorithm on, so its second frame waits for our ACK of the first,
        # which the kernel delays by 40 ms. TCP_QUICKACK sends it now, but does not stay set.
        if self._socket is not None and _TCP_QUICKACK is not None:
            try:
                self._socket.setsockopt(socket.IPPROTO_TCP, _TCP_QUICKACK, 1)
            except OSError:
                self._socket = None  # Not TCP, or already closed.
        return await self._stream.receive_some(_RECEIVE_SIZE)

    async def close(self) -> None:
        self._queue.clear()
        await trio.aclose_forcefully(self._stream)
