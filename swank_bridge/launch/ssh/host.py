"""The other machine: running ssh, and saying why that failed."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Self

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.processes import open_apart
from swank_bridge.protocol.paths import PathMap

LOGIN_SECONDS = 20
RETRY_SECONDS = 1
SSH_FAILED = 255  # Its status when it gave up itself.
_GRACE_VARIABLE = "SWANK_BRIDGE_SSH_GRACE"
_OPTIONS = (
    "BatchMode=yes",  # Nobody could answer a prompt.
    f"ConnectTimeout={LOGIN_SECONDS}",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    # What the configuration asks of an interactive login would get in our way.
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "LogLevel=INFO",
)
# ssh may pass a name to a shell, in a ProxyCommand.
_PLAIN_NAME = re.compile(r"(?!-)[\w.@:/%+\[\]-]+")
_REMEDIES = {
    "IDENTIFICATION HAS CHANGED": "Its host key has changed. Find out why before you trust it.",
    "Host key verification failed": "Its host key is unknown. "
    "Run `ssh {}` once in a terminal, and check the fingerprint.",
    "Permission denied": "The login was refused. `ssh {}` must work without a prompt: "
    "use a key, and ssh-agent if it has a passphrase.",
}


def plain_name(name: str, what: str) -> str:
    if not _PLAIN_NAME.fullmatch(name):
        raise BridgeError(
            "bad-argument",
            f'"{name}" is not {what}. Options and odd names belong in ~/.ssh/config.',
        )
    return name


@dataclass(frozen=True)
class Host:
    destination: str
    paths: PathMap
    grace: int  # For how many seconds a broken connection may stay broken.

    @classmethod
    def parse(cls, destination: str, paths: Iterable[str]) -> Self:
        grace = os.environ.get(_GRACE_VARIABLE) or "300"
        if not re.fullmatch(r"[1-9][0-9]{0,8}", grace):
            raise BridgeError("bad-argument", f'{_GRACE_VARIABLE} is "{grace}". Give seconds.')
        name = plain_name(destination, "a destination such as user@host")
        return cls(name, PathMap(tuple(map(_pair, paths))), int(grace))

    async def run(self, *, options: Iterable[str] = (), command: Iterable[str] = ()) -> "Ssh":
        settings = [word for option in _OPTIONS for word in ("-o", option)]
        # A file, since a master connection that stays behind would hold a pipe open.
        stderr = tempfile.TemporaryFile()  # noqa: SIM115 - the Ssh closes it
        try:  # It must survive Ctrl-C, so that we can stop the Lisp.
            process = await open_apart(
                ["ssh", "-T", *settings, *options, "--", self.destination, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except OSError as error:
            stderr.close()
            raise BridgeError(
                "connect-failed", f"Cannot run ssh: {error.strerror}. Install OpenSSH's client."
            ) from error
        return Ssh(process, stderr)

    def failure(self, error_text: str) -> BridgeError:
        remedy = next((text for sign, text in _REMEDIES.items() if sign in error_text), None)
        remedy = (remedy or "Check that `ssh {}` works.").format(self.destination)
        said = f" ssh said:\n{error_text}" if error_text else ""
        return BridgeError("connect-failed", f"Cannot reach {self.destination}. {remedy}{said}")


def _pair(text: str) -> tuple[str, str]:
    here, separator, there = text.partition("=/")
    if not (here and separator):
        raise BridgeError(
            "bad-argument", f'--ssh-path "{text}" is not HERE=THERE, as in .=/srv/app.'
        )
    return str(expand_home(here).resolve()), f"/{there}"


class Ssh(trio.abc.Stream):
    """One run of ssh, as the stream of its input and output."""

    def __init__(self, process: trio.Process, stderr: IO[bytes]) -> None:
        assert process.stdio is not None
        self.heard = False  # Whether anything has come from the other side.
        self.error_text = ""  # Known once it is closed.
        self._process = process
        self._stream = process.stdio
        self._stderr = stderr

    @property
    def status(self) -> int | None:
        return self._process.returncode

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        data = await self._stream.receive_some(max_bytes)
        self.heard |= bool(data)
        return data

    async def wait_ended(self) -> None:
        await self._process.wait()

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._stream.aclose()
            with trio.move_on_after(0.5):  # It may have something left to send, or to say.
                await self._process.wait()
            self._process.kill()
            await self._process.wait()
        if not self._stderr.closed:
            with self._stderr as file:
                file.seek(0)
                text = file.read().decode(errors="replace")
                self.error_text = text.replace("\r", "").strip()[-1_500:]
