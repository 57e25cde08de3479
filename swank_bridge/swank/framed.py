"""The byte stream under a connection: an ordered queue going out, prompt ACKs coming in."""

import contextlib
import os
import socket

import trio

_TCP_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)
_POSIX = os.name == "posix"
_RECEIVE_SIZE = 65536


class FramedStream:
    """No sender ever waits, so none can be cancelled halfway through a frame."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._queue: list[bytes] = []
        self._finishing = False
        self._idle_writer = trio.lowlevel.ParkingLot()
        # A SocketStream has turned TCP_NODELAY on by itself. Its descriptor is used directly where
        # that saves turns of the event loop, which are a good part of a short call.
        self._socket = stream.socket if isinstance(stream, trio.SocketStream) and _POSIX else None

    def queue(self, frame: bytes) -> None:
        if self._idle_writer and self._socket is not None:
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
        if self._socket is None or self._socket.fileno() < 0:
            return await self._stream.receive_some(_RECEIVE_SIZE)
        # SWANK leaves Nagle's algorithm on, so its second frame waits for our ACK of the first,
        # which the kernel delays by 40 ms. TCP_QUICKACK sends it now, but does not stay set.
        if _TCP_QUICKACK is not None:
            with contextlib.suppress(OSError):  # It may not be TCP.
                self._socket.setsockopt(socket.IPPROTO_TCP, _TCP_QUICKACK, 1)
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                return os.read(self._socket.fileno(), _RECEIVE_SIZE)
            except BlockingIOError:
                pass
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def close(self) -> None:
        self._queue.clear()
        await trio.aclose_forcefully(self._stream)
