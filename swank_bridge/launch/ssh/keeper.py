"""One login's conversation with keeper.sh."""

import contextlib
import os
import shlex
from pathlib import Path
from typing import Self

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.launch.ssh.host import Host, Ssh

MARK = "\nswank-bridge-keeper: "


class Keeper:
    def __init__(self, host: Host, ssh: Ssh) -> None:
        self._host = host
        self.ssh = ssh
        self._unread = b""
        self._sending = trio.Lock()

    @classmethod
    async def log_in(cls, host: Host) -> Self:
        # The login shell, of whatever kind, sees only this word, and `ps` sees no secret.
        self = cls(host, await host.run(command=["sh"]))
        with trio.CancelScope(shield=True):
            await self._type(Path(__file__).with_suffix(".sh").read_text(encoding="utf-8"))
        return self

    async def call(self, function: str, *arguments: str | int) -> None:
        await self._type(shlex.join([function, *map(str, arguments)]))

    async def _type(self, text: str) -> None:
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async with self._sending:  # Whoever reads will learn of a failure.
                await self.ssh.send_all(os.fsencode(f"{text}\n"))

    async def answer(self) -> str:
        """Return what the keeper tells next, passing over whatever a login prints."""
        while True:
            line, ended, rest = self._unread.partition(MARK.encode())[2].partition(b"\n")
            if ended:
                self._unread = rest
                kind, _, text = os.fsdecode(line).partition(" ")
                if kind == "failed":
                    raise BridgeError("start-failed", f"On {self._host.destination}: {text}")
                return text
            if not (more := await self.ssh.receive_some()):
                await self.ssh.aclose()
                raise self._host.failure(self.ssh.error_text)
            self._unread += more

    async def read(self) -> bytes:
        """Return more of the log, or nothing once the login has ended."""
        data, self._unread = self._unread, b""
        return data or bytes(await self.ssh.receive_some())
