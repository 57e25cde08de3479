"""Three ways to get a `Connection`, and the secret that a server may want."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from swank_bridge.swank.connection import Connection, EventHandler


def wrap_swank(
    nursery: trio.Nursery,
    stream: trio.abc.Stream,
    *,
    secret: str | None = None,
    on_event: EventHandler | None = None,
) -> Connection:
    """Speak SWANK over `stream`, which the connection now owns. Its tasks run in `nursery`.

    `on_event` gets everything other than replies and pings, in wire order. The reader task calls
    it, so it must not block, and what it raises ends the connection and reaches the nursery.
    """
    return Connection(nursery, stream, secret, on_event)


async def connect_swank(
    nursery: trio.Nursery,
    host: str,
    port: int,
    *,
    secret: str | None = None,
    on_event: EventHandler | None = None,
) -> Connection:
    """Connect over TCP, or raise `OSError`. The other arguments are those of `wrap_swank`."""
    # Try the host's addresses one at a time: the server may accept only a single connection.
    stream = await trio.open_tcp_stream(host, port, happy_eyeballs_delay=math.inf)
    try:
        return wrap_swank(nursery, stream, secret=secret, on_event=on_event)
    except BaseException:
        stream.socket.close()
        raise


@asynccontextmanager
async def open_swank(
    host: str, port: int, *, secret: str | None = None, on_event: EventHandler | None = None
) -> AsyncIterator[Connection]:
    """Like `connect_swank`, for the length of an `async with` block and in a nursery of its own."""
    try:
        async with trio.open_nursery() as nursery:
            connection = await connect_swank(nursery, host, port, secret=secret, on_event=on_event)
            try:
                yield connection
            finally:
                await connection.aclose()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
    else:
        return
    # The caller opened no nursery and expects no group. Raising out here keeps the error's context.
    raise error


def read_slime_secret() -> str | None:
    """Return the first line of `~/.slime-secret`, or None if there is no such file."""
    try:
        content = (Path.home() / ".slime-secret").read_bytes()
    except FileNotFoundError:
        return None
    # As with the server's `read-line`, a carriage return belongs to the line.
    return content.partition(b"\n")[0].decode(errors="replace")
