"""A Lisp that we start on this machine, and talk to through its standard streams."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import trio

from swank_bridge.backends.interface import Pipes
from swank_bridge.errors import BridgeError
from swank_bridge.launch.guard import dismiss_guard, post_guard
from swank_bridge.launch.origin import Origin
from swank_bridge.profile import Profile, install_hint


class ReplProcess(Origin):
    owned = True
    reconnects = False

    def __init__(self, profile: Profile, project: Path | None) -> None:
        self._profile = profile
        self._project = project
        self._process: trio.Process | None = None
        self._guard: trio.Process | None = None

    def describe(self) -> str:
        return "launched as a plain REPL, which ends with the bridge"

    async def reach(self) -> Pipes:
        await self.stop()
        with trio.CancelScope(shield=True):
            self._process = process = await self._spawn()
            self._guard = await post_guard(process)
        assert process.stdin is not None
        assert process.stdout is not None
        return Pipes(
            send=process.stdin,
            receive=process.stdout,
            interrupt=lambda: _signal_group(process, signal.SIGINT),
            wait_ended=process.wait,
            pid=process.pid,
        )

    async def _spawn(self) -> trio.Process:
        launch = self._profile.launch
        assert launch is not None
        try:
            return await trio.lowlevel.open_process(
                launch.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,  # Two pipes would lose the order of errors and prompts.
                cwd=self._project or Path.home(),
                env={"LANG": "C.UTF-8", **os.environ, **launch.env},
                start_new_session=True,
            )
        except OSError as error:
            raise BridgeError(
                "start-failed",
                f"Cannot run {launch.command[0]} for profile {self._profile.name}: "
                f"{error.strerror}. To install it: {install_hint(self._profile)}",
            ) from error

    async def obituary(self, patience: float) -> str | None:
        if (process := self._process) is None:
            return None
        with trio.move_on_after(patience):
            await process.wait()
        if (status := process.poll()) is None:
            return None
        if status >= 0:
            return f"The Lisp exited with status {status}."
        names = {one.value: one.name for one in signal.Signals}
        return f"The Lisp was killed by {names.get(-status, f'signal {-status}')}."

    async def release(self) -> None:
        await self.stop()  # Nobody else could ever reach it.

    async def stop(self) -> None:
        process, guard, self._process, self._guard = self._process, self._guard, None, None
        if process is None:
            return
        with trio.CancelScope(shield=True):
            await _close(process)
            _signal_group(process, signal.SIGTERM)
            with trio.move_on_after(1):
                await process.wait()
            _signal_group(process, signal.SIGKILL)
            await process.wait()
            if guard:
                await dismiss_guard(guard)


async def _close(process: trio.Process) -> None:
    for stream in filter(None, (process.stdin, process.stdout)):
        await stream.aclose()


def _signal_group(process: trio.Process, number: signal.Signals) -> None:
    """Signal the Lisp and what it started, as a terminal would: its command may be a script."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
