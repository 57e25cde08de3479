"""A Lisp that we start on this machine, and talk to through its standard streams."""

import subprocess
from pathlib import Path

import trio

from swank_bridge.backends.interface import Pipes
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.spawning import how_it_ended, spawn
from swank_bridge.launch.start_files import command_of, program_here, require_files
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.processes import close_pipes, end_process, post_guard, signal_group
from swank_bridge.profile import Profile


class ReplProcess(Origin):
    owned = True
    reconnects = False

    def __init__(self, profile: Profile, project: Path | None) -> None:
        refuse_on_windows("A plain REPL", "Choose a profile with SWANK, such as sbcl")
        self._profile = profile
        self._project = project
        self._process: trio.Process | None = None
        self._guard: trio.Process | None = None

    def describe(self) -> str:
        return "launched as a plain REPL, which ends with the bridge"

    async def reach(self) -> Pipes:
        await self.stop()
        assert self._profile.launch is not None
        require_files(launch := self._profile.launch)
        command = command_of(launch, program_here(launch))
        with trio.CancelScope(shield=True):
            process = await spawn(self._profile, command, self._project, subprocess.PIPE)
            self._process = process
            self._guard = await post_guard(process)
        assert process.stdin is not None
        assert process.stdout is not None
        return Pipes(
            send=process.stdin,
            receive=process.stdout,
            interrupt=lambda: signal_group(process, "SIGINT"),
            wait_ended=process.wait,
            pid=process.pid,
        )

    async def exit_report(self, seconds: float) -> str | None:
        return await how_it_ended(self._process, seconds)

    async def release(self) -> None:
        await self.stop()  # Nobody else could ever reach it.

    async def stop(self) -> None:
        process, guard, self._process, self._guard = self._process, self._guard, None, None
        if process is None:
            return
        with trio.CancelScope(shield=True):
            await close_pipes(process)
            signal_group(process, "SIGTERM")
            with trio.move_on_after(1):
                await process.wait()
            signal_group(process, "SIGKILL")
            await process.wait()
            if guard:
                await end_process(guard)
