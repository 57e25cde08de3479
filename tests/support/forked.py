"""A bridge forked from a process that has done its imports, which are most of a start's cost.

It is a process of its own, runs the program's `main`, and speaks MCP on its standard streams.
"""

import contextlib
import multiprocessing
import os
import signal
import sys

import anyio
import trio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from swank_bridge.cli import main

GRACE = 10  # Seconds for a bridge to leave once its input has ended.

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["swank_bridge.cli.serve", "swank_bridge.cli.lisply", "swank_bridge.server.app"]
)


def _become_bridge(command, env, cwd, stdin, stdout):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, pipe in enumerate((stdin, stdout)):
        with pipe:
            os.dup2(pipe.fileno(), number)
    sys.argv = command
    sys.exit(main())


@contextlib.asynccontextmanager
async def _transport(to_bridge, from_bridge):
    """What the SDK's stdio transport does, for a process that it has not started."""
    received, incoming = anyio.create_memory_object_stream()
    outgoing, to_send = anyio.create_memory_object_stream()

    async def read():
        async with received, trio.lowlevel.FdStream(os.dup(from_bridge.fileno())) as pipe:
            unfinished = bytearray()
            async for chunk in pipe:
                unfinished += chunk
                if b"\n" in chunk:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in lines:
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        with contextlib.suppress(anyio.BrokenResourceError):  # The client left.
                            await received.send(SessionMessage(message))

    async def write():
        async with to_send, trio.lowlevel.FdStream(os.dup(to_bridge.fileno())) as pipe:
            async for each in to_send:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                with contextlib.suppress(trio.BrokenResourceError):  # `read` tells the client.
                    await pipe.send_all(f"{line}\n".encode())

    async with incoming, outgoing, trio.open_nursery() as nursery:
        nursery.start_soon(read)
        nursery.start_soon(write)
        yield incoming, outgoing
        nursery.cancel_scope.cancel()


@contextlib.contextmanager
def fork_bridge(command, env, cwd):
    """Yield a transport for the SDK's client."""
    stdin, to_bridge = _forks.Pipe(duplex=False)
    from_bridge, stdout = _forks.Pipe(duplex=False)
    with stdin, stdout:
        bridge = _forks.Process(target=_become_bridge, args=(command, env, cwd, stdin, stdout))
        bridge.start()
    try:
        with to_bridge, from_bridge:
            yield _transport(to_bridge, from_bridge)
    finally:
        bridge.join(GRACE)
        if bridge.is_alive():
            os.killpg(bridge.pid, signal.SIGKILL)
            bridge.join()
