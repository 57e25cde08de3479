"""A Lisp that we start on this machine. runtime/boot.lisp is the other half."""

import contextlib
import logging
import secrets
from pathlib import Path

import trio

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.backends.messages import plist
from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME, shipped, state_folder
from swank_bridge.launch.booted import Booted
from swank_bridge.launch.find_swank import find_swank
from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.origin import Listening
from swank_bridge.launch.runtime_cache import cache_settings
from swank_bridge.launch.spawning import how_it_ended, spawn
from swank_bridge.launch.start_files import command_of, program_here, require_files
from swank_bridge.launch.windows import NATIVE_WINDOWS
from swank_bridge.locks import exclusively
from swank_bridge.processes import signal_group, signal_process
from swank_bridge.profile import Profile
from swank_bridge.protocol.records import Identity
from swank_bridge.store.faults import require_room
from swank_bridge.wire import Sexp, dumps

_logger = logging.getLogger(__name__)


class LocalProcess(Booted):
    falls_back = not NATIVE_WINDOWS

    def __init__(
        self, profile: Profile, project: Path | None, *, swank: Path | None, keep: bool
    ) -> None:
        super().__init__(profile)
        self.kept = keep
        self._project = project
        self._swank = swank or self._launch.swank
        self._process: trio.Process | None = None

    @property
    def port(self) -> int | None:
        return self._address.port if self._address else None

    def describe(self) -> str:
        return "launched, and kept when the bridge ends" if self.kept else "launched"

    async def reach(self) -> SwankAddress:
        if self._address is None or self._process is None or self._process.poll() is not None:
            await self.stop()
            try:
                # Two Lisps that compile SWANK at once would spoil each other's files.
                async with exclusively(state_folder("locks") / f"launch-{self._profile.name}"):
                    self._address = await self._start()
            except BaseException:
                with trio.CancelScope(shield=True):
                    await self.stop()
                raise
        return self._address

    def listening(self, identity: Identity) -> Listening | None:
        address = self._address
        return (
            Listening(address, identity.pid)
            if address and address.secret and identity.pid
            else None
        )

    async def _start(self) -> SwankAddress:
        require_files(self._launch)
        swank = find_swank(self._swank)
        load = self._start_up_file()
        secret = secrets.token_hex(24)
        self._log = log = ProcessLog(self._profile.name)
        self._process = process = await self._spawn(log)
        settings: dict[str, Sexp] = {
            "swank": swank.as_posix() if swank else None,
            "listener": (RUNTIME / "listener.lisp").as_posix(),
            "secret": secret,
            "keep": self.kept,
            "load": load.as_posix() if load else None,
            **self._files(log),
        }
        assert process.stdin is not None
        with contextlib.suppress(trio.BrokenResourceError):  # Its log will say why.
            await process.stdin.send_all(f"{dumps(plist(settings))}\n".encode())
        try:
            return SwankAddress("127.0.0.1", await self._await_port(log), secret)
        except BridgeError:
            require_room("logs")  # The disk may have filled meanwhile.
            raise

    def _start_up_file(self) -> Path | None:
        return self._launch.load if self._launch.boots else None

    def _files(self, log: ProcessLog) -> dict[str, Sexp]:
        """Return the boot settings that name files of ours for the Lisp to write to."""
        return {"log": log.path.as_posix(), **cache_settings()}

    def _command(self) -> list[str]:
        boot = str(RUNTIME / "boot.lisp")
        return [
            word.replace("{boot}", boot).replace("{elisp}", str(shipped("elisp")))
            for word in command_of(self._launch, program_here(self._launch))
        ]

    async def _spawn(self, log: ProcessLog) -> trio.Process:
        return await spawn(self._profile, self._command(), self._project, log.descriptor)

    async def exit_report(self, seconds: float) -> str | None:
        ending = await how_it_ended(self._process, seconds)
        return ending and ending + self._last_output()

    async def release(self) -> None:
        if self._process and self._process.stdin:
            await self._process.stdin.aclose()
        if self._log:
            self._log.close()
        self._process = self._log = self._address = None

    async def stop(self) -> None:
        process, ready = self._process, self._address is not None
        await self.release()
        if process is None:
            return
        if ready and process.poll() is None:
            signal_process(process.pid, "SIGTERM")  # Lets it unwind and run its exit hooks.
            with trio.move_on_after(2):
                await process.wait()
        if process.poll() is None:
            if ready:
                _logger.warning("The Lisp %d did not end on SIGTERM, and is killed", process.pid)
            signal_group(process, "SIGKILL")
            await process.wait()
