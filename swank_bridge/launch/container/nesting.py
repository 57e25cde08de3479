"""The bridge may be in a container itself. What it starts is then a sibling, not a child."""

import contextlib
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.launch.container.engine import Engine
from swank_bridge.protocol.paths import PathMap


@dataclass(frozen=True)
class OwnContainer:
    networks: tuple[str, ...]  # Empty if we share the host's.
    outside: PathMap  # From our names for our mounts to the host's.


async def find_own_container(engine: Engine) -> OwnContainer | None:
    """Return the container that we are in, if it is one of this engine's."""
    if not any(Path(sign).exists() for sign in ("/.dockerenv", "/run/.containerenv")):
        return None
    info = await engine.inspect(_own_id())
    if info is None or info.data["Config"]["Hostname"] != socket.gethostname():
        return None
    pairs = tuple((mount["Destination"], mount["Source"]) for mount in info.data["Mounts"])
    return OwnContainer(
        tuple(name for name, address in info.networks.items() if address), PathMap(pairs)
    )


def _own_id() -> str:
    with contextlib.suppress(OSError):
        table = Path("/proc/self/mountinfo").read_text(errors="replace")
        if found := re.search(r"containers/([0-9a-f]{64})/\S* /etc/hostname ", table):
            return found[1]
    return socket.gethostname()
