"""The web servers that an image's own process has opened, and that loopback leads to.

The operating system is asked, and not the Lisp: what it says could name any port.
"""

import contextlib
import ipaddress
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.lisply.address import HttpAddress

_LISTENING = "0A"
_Ip = ipaddress.IPv4Address | ipaddress.IPv6Address


class _Socket(NamedTuple):
    host: _Ip
    port: int
    listening: bool


class Target(NamedTuple):
    address: HttpAddress
    path: str


def loopback_url(path: str) -> Target | None:
    """Split `path` if it is a whole URL on loopback."""
    with contextlib.suppress(ValueError):
        url = urlsplit(path)
        if url.scheme in ("http", "https") and url.hostname and "@" not in url.netloc:
            tls = url.scheme == "https"
            address = HttpAddress(url.hostname, url.port or (443 if tls else 80), tls, secret=None)
            rest = (url.path or "/") + f"?{url.query}" * bool(url.query)
            return Target(address, rest) if address.is_loopback else None
    return None


async def own_servers(image: Image) -> list[HttpAddress]:
    """Return what the image listens on, less its SWANK servers. No secret goes to these."""
    pid = image.identity.pid if image.identity else None
    if not (pid and image.origin.is_local):
        return []
    sockets = await trio.to_thread.run_sync(_sockets_of, pid)
    # Behind a tunnel, the process with that number here is some other program.
    if not any(one.port == image.origin.port for one in sockets):
        return []
    swank = {image.origin.port, *(await image.status()).listeners}
    found = {
        (one.port, _way_to(one.host))
        for one in sockets
        if one.listening and one.port not in swank and _way_to(one.host)
    }
    return [HttpAddress(host, port, secret=None) for port, host in sorted(found)]


def choose_server(image: Image, servers: list[HttpAddress], path: str) -> Target:
    """Return the one of `servers` that `path` names, or else the only one."""
    listed = ", ".join(map(str, servers))
    if named := loopback_url(path):
        if server := server_named(servers, named):
            return server
    elif len({one.port for one in servers}) == 1:
        return Target(servers[0], path)  # The client refuses a URL that leads elsewhere.
    raise BridgeError(
        "bad-argument",
        f"Image {image.name} listens at {listed}, and requests go only there. "
        "Give a whole URL on one of those as path.",
    )


def server_named(servers: list[HttpAddress], named: Target) -> Target | None:
    for one in servers:
        if one.port == named.address.port and named.address.host in (one.host, "localhost"):
            return Target(replace(one, tls=named.address.tls), named.path)
    return None


def _way_to(host: _Ip) -> str:
    if isinstance(host, ipaddress.IPv6Address) and host.ipv4_mapped:
        host = host.ipv4_mapped
    if host.is_unspecified:
        return "127.0.0.1" if host.version == 4 else "::1"
    return str(host) if host.is_loopback else ""


def _sockets_of(pid: int) -> list[_Socket]:
    """Return a process's TCP sockets. There are none to be seen without Linux's /proc."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with contextlib.suppress(OSError):
            held.add(str(descriptor.readlink()))
    return [socket for inode, socket in _all_sockets() if f"socket:[{inode}]" in held]


def _all_sockets() -> Iterator[tuple[str, _Socket]]:
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            for line in Path("/proc/self/net", table).read_text().splitlines()[1:]:
                fields = line.split()
                host, port = fields[1].split(":")
                words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
                packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                address = ipaddress.ip_address(packed)
                yield fields[9], _Socket(address, int(port, 16), fields[3] == _LISTENING)
