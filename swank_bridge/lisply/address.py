"""Where a Lisply backend is, and its secret."""

import ipaddress
import os
from dataclasses import dataclass, field

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home


def read_secret(file: str | None = None) -> str | None:
    """Return the secret in `file`, or else the one that the backend's own variables give."""
    if not file and (secret := os.environ.get("GENDL_LISPLY_SECRET", "").strip()):
        return secret
    if not (file := file or os.environ.get("GENDL_LISPLY_SECRET_FILE")):
        return None
    try:
        return expand_home(file).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise BridgeError("bad-argument", f"The secret's file cannot be read: {error}") from None


@dataclass(frozen=True)
class HttpAddress:
    host: str
    port: int
    tls: bool = False
    ca_file: str | None = None
    secret: str | None = field(default_factory=read_secret, repr=False)
    secret_header: str = "X-Lisply-Secret"
    prefix: str = "lisply"
    eval_endpoint: str = "lisp-eval"
    ping_endpoint: str = "ping-lisp"

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def host_and_port(self) -> str:
        return str(SwankAddress(self.host, self.port))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host_and_port}"
