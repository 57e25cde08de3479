"""Who listens and who is connected, found without connecting.

A connection would use up a one-client listener. It would also prove nothing, since the engine
accepts on a published port whether or not anything listens behind it.
"""

import contextlib
import errno
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.launch.container.engine import Engine, EngineError, Info

_ROW = re.compile(r"^ *\d+: (\w+):(\w{4}) \w+:\w{4} (\w\w) ", re.MULTILINE)
_CONNECTED, _LISTENING = "01", "0A"
# 127.x.x.x, also within IPv6, and ::1, as a little-endian kernel prints them.
_LOOPBACK = re.compile(r"(0{16}FFFF0000)?\w{6}7F|0{24}01000000")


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
    rows = [
        (int(port, 16), state, bool(_LOOPBACK.fullmatch(address)))
        for address, port, state in _ROW.findall(table)
    ]
    return Sockets(
        frozenset(port for port, state, local in rows if state == _LISTENING and not local),
        frozenset(port for port, state, local in rows if state == _LISTENING and local),
        frozenset(port for port, state, _ in rows if state == _CONNECTED),
    )


def _from_host(info: Info) -> str | None:
    """The quick way, where the engine runs on our own kernel."""
    process = Path(f"/proc/{info.state['Pid']}")
    with contextlib.suppress(OSError):
        if info.id in (process / "cgroup").read_text():
            return "".join(table.read_text() for table in process.glob("net/tcp*"))
    return None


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
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                trial.bind((address, port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return True
    return False
