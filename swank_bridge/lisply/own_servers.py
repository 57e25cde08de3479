"""The web servers that an image's own process has opened, and that loopback leads to.

The operating system is asked, and not the Lisp: what it says could name any port.
"""

import contextlib
import os
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple
from urllib.parse import urlsplit

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.launch.tcp_table import Socket, sockets_in
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.processes import socket_inodes, tcp_table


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


def _way_to(host: IPv4Address | IPv6Address) -> str:
    if host.is_unspecified:
        return "127.0.0.1" if host.version == 4 else "::1"
    return str(host) if host.is_loopback else ""


def _sockets_of(pid: int) -> list[Socket]:
    """Return a process's TCP sockets in our own network. Only Linux shows any."""
    held = socket_inodes(pid)
    return [one for one in sockets_in(tcp_table(os.getpid())) if one.inode in held]
