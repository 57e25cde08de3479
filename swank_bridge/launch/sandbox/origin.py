"""Starting and ending a confined Lisp."""

import logging
import os
import shutil
import subprocess
from pathlib import Path

import trio

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.backends.swank import SwankBackend
from swank_bridge.errors import BridgeError
from swank_bridge.launch.find_swank import find_swank
from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.process import LocalProcess
from swank_bridge.launch.sandbox import bubblewrap
from swank_bridge.launch.sandbox.caps import MIB, Caps, process_table, wait_for_excess
from swank_bridge.launch.sandbox.compiled import compiled_folder
from swank_bridge.launch.sandbox.entry import CACHE, COMPILED, HOME, SCRATCH
from swank_bridge.launch.sandbox.sockets import SocketPool
from swank_bridge.launch.start_files import program_here
from swank_bridge.processes import end_process, open_apart, post_guard, signal_group
from swank_bridge.profile import Profile, Transport, install_hint
from swank_bridge.wire import Sexp

log = logging.getLogger(__name__)

# bwrap dies with the thread that started it, and trio's threads come and go. A shell stays.
_PARENT = ("/bin/sh", "-c", '"$@"; exit $?', "sh")


class Sandboxed(LocalProcess):
    confined = True
    scratch = SCRATCH
    falls_back = False

    def __init__(
        self, nursery: trio.Nursery, profile: Profile, project: Path | None, *, swank: Path | None
    ) -> None:
        if profile.launch is None or profile.transport is not Transport.SWANK:
            raise BridgeError(
                "unsupported",
                f"Profile {profile.name} cannot be confined: the sandbox is for profiles that "
                "launch a Lisp with SWANK, such as sbcl. Nothing was started.",
            )
        super().__init__(profile, project, swank=swank, keep=False)
        self._nursery = nursery
        self._bubblewrap = bubblewrap.find_bubblewrap()
        self._caps = Caps.from_environment()
        self._mounts: tuple[str, ...] = ()
        self._pool: SocketPool | None = None
        self._guard: trio.Process | None = None
        self._watch = trio.CancelScope()
        self._killed_for: str | None = None

    @property
    def port(self) -> None:
        return None  # It is not one of this machine's.

    def describe(self) -> str:
        return f"in a sandbox: no network, and only {SCRATCH} can be written"

    async def reach(self) -> SwankAddress:
        swank = find_swank(self._swank)
        if self._address is None and swank and self._launch.boots:
            self._mounts = ()
            try:
                folder = await compiled_folder(self._launch, self._program(), swank, self._compile)
                self._mounts = ("--ro-bind", str(folder), COMPILED)
            except BridgeError as error:  # The real start will say why, if it fails too.
                log.info("Nothing was compiled ahead: %s", error)
        return await super().reach()

    async def _compile(self, folder: Path) -> None:
        """Start and greet a Lisp that has `folder` as its home."""
        compiler = Sandboxed(self._nursery, self._profile, None, swank=self._swank)
        compiler._launch = self._launch.model_copy(update={"load": None})  # It sees no project.
        compiler._mounts = ("--bind", str(folder), HOME)
        try:
            address = await LocalProcess.reach(compiler)
            backend = await SwankBackend.connect(self._nursery, address, lambda _key, _event: None)
            await backend.aclose()
        finally:
            await compiler.release()

    async def _start(self) -> SwankAddress:
        self._pool, self._killed_for = SocketPool(), None
        pool = self._pool
        try:
            address = await super()._start()
        except BridgeError as error:
            if self._process is None or pool.collect():
                raise
            output = self._last_output()
            raise BridgeError(
                "unsupported",
                "The sandbox could not be set up, so no Lisp was started. "
                f"{bubblewrap.remedy_for(output)}{output}",
            ) from error
        pool.collect()
        pool.port, pool.secret = address.port, address.secret
        self._start_watching()
        return SwankAddress(address.host, address.port, remote=True, opener=pool)

    def _start_watching(self) -> None:
        async def watch(table: Path, scope: trio.CancelScope) -> None:
            with scope:
                self.kill(await wait_for_excess(table, self._caps))

        assert self._process is not None
        try:
            table = process_table(self._process.pid)
        except (OSError, ValueError) as error:
            raise BridgeError(
                "unsupported", f"The sandbox's caps cannot be kept here, so it was ended: {error}"
            ) from error
        self._watch = trio.CancelScope()
        self._nursery.start_soon(watch, table, self._watch)

    def _files(self, log: ProcessLog) -> dict[str, Sexp]:
        return {"cache": CACHE}

    def _program(self) -> Path:
        name = program_here(self._launch)
        if found := shutil.which(name, path=self._launch.env.get("PATH")):
            return Path(found).absolute()
        raise BridgeError(
            "start-failed",
            f"Cannot find {name} for profile {self._profile.name}. "
            f"To install it: {install_hint(self._profile)}",
        )

    def _confined_command(self, channel: int) -> list[str]:
        program, caps = self._program(), self._caps
        readable = [*bubblewrap.installation(program), *bubblewrap.chosen_folders()]
        readable += filter(None, (find_swank(self._swank), self._project))
        readable += filter(None, (self._launch.core, self._launch.load))
        return [
            *(*_PARENT, self._bubblewrap, *bubblewrap.arguments(readable, self._launch.env, caps)),
            *(*self._mounts, "--chdir", str(self._project or HOME), "--"),
            *(str(bubblewrap.PYTHON), "-I", "-S", str(bubblewrap.ENTRY)),
            *map(str, (channel, caps.processes, caps.scratch * MIB, program.resolve())),
            *self._command()[1:],
        ]

    async def _spawn(self, log: ProcessLog) -> trio.Process:
        assert self._pool is not None
        with self._pool.inside as inside, trio.CancelScope(shield=True):
            self._process = process = await open_apart(
                self._confined_command(inside.fileno()),
                stdin=subprocess.PIPE,
                stdout=log.descriptor,
                stderr=log.descriptor,
                pass_fds=[inside.fileno()],
                cwd=os.sep,
                env={},  # Process 1 is bwrap's, and the sandbox can read its environment.
            )
            self._guard = await post_guard(process)
        return process

    def kill(self, reason: str) -> None:
        if self._process and self._process.poll() is None:
            self._killed_for = reason
            signal_group(self._process, "SIGKILL")

    async def exit_report(self, seconds: float) -> str | None:
        ending = await super().exit_report(seconds)
        if ending and self._killed_for:
            return f"The Lisp was killed: {self._killed_for}.{self._last_output()}"
        return ending

    async def release(self) -> None:
        """End it, since nobody else could ever reach it."""
        self._watch.cancel()
        self.kill("it was stopped")
        pool, guard, self._pool, self._guard = self._pool, self._guard, None, None
        if pool:
            pool.close()
        with trio.CancelScope(shield=True):
            if self._process:
                await self._process.wait()
            if guard:
                await end_process(guard)
            await super().release()
