"""The REPL that is a container's main process."""

import contextlib
import subprocess
import threading

import trio

from swank_bridge.backends.interface import Pipes
from swank_bridge.launch.container.engine import Engine, Info
from swank_bridge.processes import end_process


class Foreground:
    def __init__(self) -> None:
        self._process: trio.Process | None = None

    async def attach(self, engine: Engine, info: Info, *, nudge: bool) -> Pipes:
        """The first prompt has gone by. `nudge` types a number, to have another printed."""
        await self.detach()
        self._process = process = await engine.spawn("attach", "--sig-proxy=false", info.id)
        assert process.stdin is not None
        assert process.stdout is not None
        if nudge:
            with contextlib.suppress(trio.BrokenResourceError):
                await process.stdin.send_all(b"0\n")

        def interrupt() -> None:
            command = [*engine.command, "kill", "--signal=INT", info.id]
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            threading.Thread(target=subprocess.call, args=[command], kwargs=quiet).start()

        return Pipes(process.stdin, process.stdout, interrupt, wait_ended=process.wait)

    async def detach(self) -> None:
        process, self._process = self._process, None
        if process:
            await end_process(process)
