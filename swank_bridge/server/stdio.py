"""MCP's stdio transport, on trio's own I/O.

The SDK's transport goes through a thread for each read, write and flush, which doubles the cost
of a call, and its blocked reader outlives a signal. It remains the fallback for terminals, files
and Windows.
"""

import contextlib
import json
import os
import stat
import sys
from collections.abc import AsyncIterator
from typing import Any

import trio
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from swank_bridge import limits
from swank_bridge.server.line_breaks import escape_line_breaks
from swank_bridge.surrogates import scrub


class Outgoing(trio.abc.SendChannel[SessionMessage]):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unsent = bytearray()  # Survives a cancelled sender, so that no line is torn.
        self._turn = trio.StrictFIFOLock()

    async def send(self, value: SessionMessage) -> None:
        await self.send_line(value.message.model_dump_json(by_alias=True, exclude_unset=True))

    async def send_line(self, line: str) -> None:
        self._unsent += escape_line_breaks(f"{line}\n".encode())
        if not self._write():
            async with self._turn:
                while not self._write():
                    await trio.lowlevel.wait_writable(self._descriptor)

    def _write(self) -> bool:
        """Write what the pipe will take, and say whether that was all."""
        try:
            while self._unsent:
                del self._unsent[: os.write(self._descriptor, self._unsent)]
        except BlockingIOError:
            return False
        except ConnectionError:
            self._unsent.clear()  # The client is gone, and standard input is about to say so.
        return True

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


class Incoming(trio.abc.ReceiveChannel[SessionMessage]):
    def __init__(self, descriptor: int, outgoing: Outgoing) -> None:
        self._descriptor = descriptor
        self._outgoing = outgoing
        self._buffer = bytearray()

    async def receive(self) -> SessionMessage:
        while True:
            line = await self._next_line()
            if line is None:
                limit = f"A message may have at most {limits.REQUEST_BYTES:,} bytes."
                await self._reject(None, types.INVALID_REQUEST, limit)
            elif line.strip() and (message := await self._parse(line)):
                return SessionMessage(message)

    async def _next_line(self) -> bytes | None:
        """Return the next line, or None for one that was too long to keep."""
        searched, too_long = 0, False
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if len(self._buffer) > limits.REQUEST_BYTES:
                self._buffer.clear()
                too_long = True
            searched = len(self._buffer)
            await trio.lowlevel.wait_readable(self._descriptor)
            try:
                data = os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                continue
            except ConnectionError:
                data = b""
            if not data and not self._buffer:
                raise trio.EndOfChannel
            self._buffer += data or b"\n"
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return None if too_long else line

    async def _parse(self, line: bytes) -> types.JSONRPCMessage | None:
        try:
            return types.JSONRPCRequest.model_validate_json(line, by_name=False)
        except ValueError:
            pass
        # Anything but a well-formed request takes the slow way. That repairs bad Unicode, tells a
        # notification from a request with a bad id, and finds the id to put in an error.
        try:
            text = line.decode("utf-8-sig", "replace")
            plain = json.loads(scrub(json.dumps(json.loads(text), ensure_ascii=False)))
        except (ValueError, RecursionError) as error:
            await self._reject(None, types.PARSE_ERROR, f"The line is not JSON: {error}")
            return None
        try:
            message = types.jsonrpc_message_adapter.validate_python(plain, by_name=False)
            if not (isinstance(message, types.JSONRPCNotification) and "id" in plain):
                return message
        except ValueError:
            pass
        number = plain.get("id") if isinstance(plain, dict) else None
        await self._reject(
            number if type(number) in (int, str) else None,
            types.INVALID_REQUEST,
            'Send one JSON-RPC 2.0 object a line, with "jsonrpc", "method" and a string or '
            'integer "id"; "params" must be an object.',
        )
        return None

    async def _reject(self, number: int | str | None, code: int, message: str) -> None:
        error = {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": message}}
        await self._outgoing.send_line(json.dumps(error))

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


class _BlockingOutput:
    """What the SDK's transport needs of a file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    async def write(self, text: str) -> None:
        data = escape_line_breaks(text.encode())
        while data:
            data = data[await trio.to_thread.run_sync(os.write, self._descriptor, data) :]

    async def flush(self) -> None:
        await trio.lowlevel.checkpoint()


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


@contextlib.asynccontextmanager
async def open_stdio() -> AsyncIterator[tuple[Any, Any]]:
    """Yield the streams that `Server.run` takes."""
    if sys.platform == "win32" or not (_is_pipe(0) and _is_pipe(1)):
        output: Any = _BlockingOutput(os.dup(1))
        os.dup2(2, 1)
        async with stdio_server(stdout=output) as streams:
            yield streams
        return
    reading, writing = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)  # A stray print must miss the wire.
    try:
        os.set_blocking(reading, False)
        os.set_blocking(writing, False)
        outgoing = Outgoing(writing)
        yield Incoming(reading, outgoing), outgoing
    finally:
        for descriptor in (reading, writing):
            os.set_blocking(descriptor, True)
            os.close(descriptor)
