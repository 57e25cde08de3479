"""A connection to a port as the other machine sees it. `ssh -W` opens no port on this one."""

import trio

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.ssh.host import (
    LOGIN_SECONDS,
    RETRY_SECONDS,
    SSH_FAILED,
    Host,
    Ssh,
    plain_name,
)


class Tunnel:
    seconds: float = LOGIN_SECONDS

    def __init__(self, host: Host, target: SwankAddress) -> None:
        plain_name(target.host, "a host's name")
        self.secret = target.secret
        self.address = SwankAddress(
            target.host, target.port, paths=host.paths, remote=True, opener=self
        )
        self._host = host
        self._ssh: Ssh | None = None
        self._give_up_at = 0.0  # A tunnel that has never worked is not retried.

    async def open(self) -> trio.abc.Stream:
        if self._ssh and self._ssh.heard:
            self._give_up_at = trio.current_time() + self._host.grace
        self._ssh = None
        self._ssh = await self._host.run(options=("-W", str(self.address)))
        return self._ssh

    async def recover(self) -> bool:
        if self._ssh is None or self._ssh.heard:
            return False
        await self._ssh.aclose()
        error_text, there = self._ssh.error_text, self._host.destination
        if "administratively prohibited" in error_text:
            raise BridgeError(
                "connect-failed",
                f"The sshd on {there} does not forward to {self.address}. It needs "
                "AllowTcpForwarding, and a PermitOpen and a key that allow that address.",
            )
        if "open failed" in error_text or "forwarding request failed" in error_text:
            raise BridgeError(
                "connect-failed",
                f"Nothing accepts connections at {self.address}, as seen from {there}. Check the "
                f"address, or start a SWANK server there. ssh said:\n{error_text}",
            )
        if self._ssh.status != 0 and trio.current_time() < self._give_up_at:
            await trio.sleep(RETRY_SECONDS)
            return True
        if self._ssh.status == SSH_FAILED:
            raise self._host.failure(error_text)
        return False


class AttachedThere(Origin):
    def __init__(self, host: Host, target: SwankAddress) -> None:
        self._host = host
        self._tunnel = Tunnel(host, target)

    def describe(self) -> str:
        return f"attached at {self._tunnel.address} through {self._host.destination}"

    async def reach(self) -> SwankAddress:
        return self._tunnel.address
