"""The `docker` or `podman` command, and what its failures mean."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.processes import end_process, open_apart, own_ids

ENGINES = ("docker", "podman")
_TIMEOUT = 120
_DENIED = re.compile(r"(?i)permission denied.*(daemon|socket|\.sock)|\.sock.*permission denied")
_DOWN = re.compile(r"(?i)(cannot|failed to|unable to) connect to (the )?(docker|podman)")


class EngineError(BridgeError):
    """The engine works, but would not do this."""

    def __init__(self, message: str) -> None:
        super().__init__("start-failed", message)


@dataclass(frozen=True)
class Info:
    """What the engine knows of one container."""

    data: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.data["Id"])

    @property
    def name(self) -> str:
        return str(self.data["Name"]).lstrip("/")

    @property
    def image(self) -> str:
        return str(self.data["Config"]["Image"])

    @property
    def state(self) -> dict[str, Any]:
        return dict(self.data["State"])

    @property
    def running(self) -> bool:
        return bool(self.state["Running"])

    @property
    def networks(self) -> dict[str, str]:
        """Its address on each of its networks."""
        networks = self.data["NetworkSettings"].get("Networks") or {}
        return {name: network["IPAddress"] for name, network in networks.items()}

    def label(self, name: str) -> str:
        return str(self.data["Config"]["Labels"][name])

    def published(self, port: int) -> int | None:
        bindings = (self.data["NetworkSettings"]["Ports"] or {}).get(f"{port}/tcp")
        return int(bindings[0]["HostPort"]) if bindings else None


@dataclass(frozen=True)
class Engine:
    command: tuple[str, ...]

    @classmethod
    def find(cls, program: str | None, socket: str | None) -> Self:
        refuse_on_windows("Starting a container", "Run it yourself and attach with --connect")
        names = [program] if program else ENGINES
        if not (path := next(filter(None, map(shutil.which, names)), None)):
            raise BridgeError(
                "start-failed",
                f"A container needs the command {' or '.join(names)}, which is not on the PATH. "
                "Install Docker or Podman, give its path with --engine, or attach to a running "
                "Lisp with --connect.",
            )
        path = str(Path(path).absolute())
        if not socket:
            return cls((path,))
        url = socket if "://" in socket else f"unix://{expand_home(socket).absolute()}"
        return cls((path, f"--url={url}" if "podman" in Path(path).name else f"--host={url}"))

    @property
    def name(self) -> str:
        return Path(self.command[0]).name

    async def run(self, *words: str, merged: bool = False) -> str:
        """Return a command's output. `merged` includes its error output."""
        errors: dict[str, Any] = (
            {"stderr": subprocess.STDOUT} if merged else {"capture_stderr": True}
        )
        with trio.move_on_after(_TIMEOUT):
            try:
                done = await trio.run_process(
                    [*self.command, *words], capture_stdout=True, check=False, **errors
                )
            except OSError as error:
                raise self._unusable(error) from error
            if done.returncode:
                raise self._failure((done.stderr or done.stdout).decode(errors="replace"))
            return done.stdout.decode(errors="replace").strip()
        raise BridgeError(
            "start-failed",
            f"`{self.name} {words[0]}` did not answer in {_TIMEOUT} seconds. Restart the engine.",
        )

    async def follow(self, *words: str, on_line: Callable[[str], None]) -> None:
        """Run a command that may take long, and pass on each line that it prints."""
        process = await self.spawn(*words)
        assert process.stdout is not None
        line = pending = b""
        try:
            async for data in process.stdout:
                *lines, pending = (pending + data).split(b"\n")
                for line in filter(None, lines):
                    on_line(line.decode(errors="replace"))
            if await process.wait():
                raise self._failure((pending or line).decode(errors="replace"))
        finally:
            await end_process(process)

    async def spawn(self, *words: str) -> trio.Process:
        try:
            return await open_apart(
                [*self.command, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise self._unusable(error) from error

    async def inspect(self, container: str) -> Info | None:
        try:
            return Info(json.loads(await self.run("container", "inspect", container))[0])
        except EngineError:
            return None

    async def labelled(self, labels: dict[str, str]) -> list[Info]:
        filters = [f"--filter=label={name}={value}" for name, value in labels.items()]
        ids = (await self.run("ps", "--all", "--quiet", *filters)).split()
        return [info for one in ids if (info := await self.inspect(one))]

    async def user_flag(self, uid: int, gid: int) -> str:
        """Return the flag under which a container writes files as this user of the host."""
        if "podman" in self.name:
            return "--userns=keep-id" if own_ids()[0] else f"--user={uid}:{gid}"
        rootless = "rootless" in await self.run("info", "--format={{json .SecurityOptions}}")
        return "--user=0:0" if rootless else f"--user={uid}:{gid}"

    def _unusable(self, error: OSError) -> BridgeError:
        return BridgeError("start-failed", f"Cannot run {self.command[0]}: {error.strerror}.")

    def _failure(self, output: str) -> BridgeError:
        said = re.sub(r"\s*(Run|See) '\S+ \w+ --help'.*", "", output).strip()[-1_000:]
        if _DENIED.search(said):
            remedy = (
                "You may not use the container engine. Join its group (sudo usermod -aG docker "
                "$USER, then log in again), or use a rootless one."
            )
        elif _DOWN.search(said):
            remedy = (
                "The container engine is not running. Start it, or name its socket with "
                "--docker-socket."
            )
        else:
            return EngineError(said)
        return BridgeError("start-failed", f"{remedy} {self.name} said: {said}")
