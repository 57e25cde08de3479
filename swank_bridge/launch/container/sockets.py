"""Who listens and who is connected, found without connecting.

A connection would use up a one-client listener. It would also prove nothing, since the engine
accepts on a published port whether or not anything listens behind it.
"""

import contextlib
import errno
import socket
from dataclasses import dataclass

from swank_bridge.launch.container.engine import Engine, EngineError, Info
from swank_bridge.launch.tcp_table import sockets_in
from swank_bridge.launch.windows import NATIVE_WINDOWS
from swank_bridge.processes import control_groups, tcp_table


@dataclass(frozen=True)
class Sockets:
    """Ports inside a container."""

    listening: frozenset[int]
    on_loopback: frozenset[int]  # Listening, but out of our reach.
    connected: frozenset[int]


async def read_sockets(engine: Engine, info: Info) -> Sockets | None:
    """Return None if the container has ended, or if there is no way to tell."""
    if (table := _from_host(info) or await _from_inside(engine, info)) is None:
        return None
    sockets = list(sockets_in(table))
    return Sockets(
        frozenset(one.port for one in sockets if one.listening and not one.host.is_loopback),
        frozenset(one.port for one in sockets if one.listening and one.host.is_loopback),
        frozenset(one.port for one in sockets if one.connected),
    )


def _from_host(info: Info) -> str:
    """The quick way, where the engine runs on our own kernel."""
    pid = info.state["Pid"]
    return tcp_table(pid) if info.id in control_groups(pid) else ""


async def _from_inside(engine: Engine, info: Info) -> str | None:
    for tables in (("/proc/net/tcp", "/proc/net/tcp6"), ("/proc/net/tcp",)):
        with contextlib.suppress(EngineError):
            return await engine.run("exec", info.id, "cat", *tables)
    return None


def is_taken(port: int) -> bool:
    """Whether something on this machine listens at 127.0.0.1:`port`."""
    # BSD lets the first be bound beside a listener on every address, and then refuses the second.
    for address in ("127.0.0.1", ""):
        with socket.socket() as trial:
            # On Windows, this option would let us bind beside any listener.
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, not NATIVE_WINDOWS)
            try:
                trial.bind((address, port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return True
    return False
