"""Reading Linux's list of TCP sockets."""

import re
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

_ROW = re.compile(
    r"^ *\d+: ([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4}) \S+ (\w\w)(?: +\S+){5} +(\d+)", re.MULTILINE
)


class Socket(NamedTuple):
    host: IPv4Address | IPv6Address  # Its own end. An IPv4 address within IPv6 is given as IPv4.
    port: int
    listening: bool
    connected: bool
    inode: str


def sockets_in(table: str) -> Iterator[Socket]:
    for digits, port, state, inode in _ROW.findall(table):
        words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
        host = ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
        if isinstance(host, IPv6Address) and host.ipv4_mapped:
            host = host.ipv4_mapped
        yield Socket(host, int(port, 16), state == "0A", state == "01", inode)
