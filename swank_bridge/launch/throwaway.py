"""A Lisp on this machine for one piece of work. Nobody can join it, and it leaves nothing."""

import tempfile
from pathlib import Path

import trio

from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.process import LocalProcess
from swank_bridge.processes import post_guard, set_off_guard
from swank_bridge.protocol.records import Identity


class ThrowawayProcess(LocalProcess):
    falls_back = False
    reconnects = False
    _guard: trio.Process | None = None

    def listening(self, identity: Identity) -> None:
        return None

    async def _spawn(self, log: ProcessLog) -> trio.Process:
        with trio.CancelScope(shield=True):
            self._process = process = await super()._spawn(log)
            folder = Path(tempfile.mkdtemp(prefix="swank-bridge-clean-"))
            self.scratch = folder.as_posix()
            self._guard = await post_guard(process, folder)
        return process

    async def release(self) -> None:
        process, guard, self._guard = self._process, self._guard, None
        with trio.CancelScope(shield=True):
            if process and guard:
                await set_off_guard(guard)
                await process.wait()
            await super().release()
