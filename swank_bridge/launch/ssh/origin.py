"""A Lisp that we start on another machine. keeper.sh is the other half."""

import logging
import os
import re
import secrets
from pathlib import Path

import trio

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.backends.messages import plist
from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME
from swank_bridge.launch.booted import Booted
from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.ssh.host import LOGIN_SECONDS, RETRY_SECONDS, Host
from swank_bridge.launch.ssh.keeper import MARK, Keeper
from swank_bridge.launch.ssh.tunnel import Tunnel
from swank_bridge.launch.start_files import command_of
from swank_bridge.launch.windows import refuse_on_windows
from swank_bridge.profile import Profile
from swank_bridge.wire import Sexp, dumps

log = logging.getLogger(__name__)

_ENDED = re.compile(f"{MARK}ended (\\d+)\n".encode())
_LAST_MESSAGE_SECONDS = 4


class RemoteProcess(Booted):
    def __init__(
        self,
        nursery: trio.Nursery,
        host: Host,
        profile: Profile,
        project: Path | None,
        *,
        swank: Path | None,
    ) -> None:
        refuse_on_windows("Launching through ssh", "Start it there yourself and add --connect")
        if not (profile.launch and profile.launch.boots):
            raise BridgeError(
                "unsupported",
                f"Profile {profile.name} cannot be launched through ssh, which is for Common "
                "Lisps with SWANK. A server that runs there can be attached by its address.",
            )
        super().__init__(profile)
        self._nursery = nursery
        self._host = host
        self._project = project
        self._swank = swank or self._launch.swank
        self._keeper: Keeper | None = None
        self._monitoring = trio.CancelScope()
        self._ended = trio.Event()
        self._how_it_ended = ""
        self._seen = 0  # Bytes of its log.

    def describe(self) -> str:
        return f"launched on {self._host.destination}"

    async def reach(self) -> SwankAddress:
        if self._address is None or self._ended.is_set():
            await self.stop()
            try:
                self._address = await self._start()
            except BaseException:
                await self.stop()
                raise
        return self._address

    async def _start(self) -> SwankAddress:
        self._monitoring, self._ended, self._seen = trio.CancelScope(), trio.Event(), 0
        self._log = output = ProcessLog(self._profile.name)
        self._keeper = keeper = await Keeper.log_in(self._host)
        secret = secrets.token_hex(24)
        with trio.move_on_after(2 * LOGIN_SECONDS) as patience:
            self.scratch = folder = await self._launch_through(keeper, secret)
        if patience.cancelled_caught:
            raise self._host.failure("")
        self._nursery.start_soon(self._monitor, keeper, folder, output, self._monitoring)
        port = await self._await_port(output)
        return Tunnel(self._host, SwankAddress("127.0.0.1", port, secret)).address

    async def _launch_through(self, keeper: Keeper, secret: str) -> str:
        """Start the Lisp, and return its temporary folder."""
        if self._project:
            there = self._host.paths.to_image(str(self._project))
            await keeper.call("try_to_enter" if there == str(self._project) else "enter", there)
        if path := self._launch.env.get("PATH"):
            await keeper.call("export", f"PATH={path}")
        await keeper.call("prepare", self._launch.command[0], str(self._swank or ""))
        swank, folder = await keeper.answer(), await keeper.answer()
        for name in ("boot.lisp", "listener.lisp"):
            await keeper.call("put", name, (RUNTIME / name).read_text(encoding="utf-8"))
        files = {"core": self._launch.core, "load": self._launch.load}
        there_too = {k: Path(self._host.paths.to_image(str(v))) for k, v in files.items() if v}
        launch = self._launch.model_copy(update=there_too)
        command = command_of(launch, launch.command[0])
        settings: dict[str, Sexp] = {
            "swank": swank or None,
            "listener": f"{folder}/listener.lisp",
            "secret": secret,
            "load": str(launch.load) if launch.load else None,
        }
        environment = {"LANG": "C.UTF-8", **self._launch.env}
        await keeper.call(
            "launch",
            self._host.grace,
            dumps(plist(settings)),
            *(f"{name}={value}" for name, value in environment.items()),
            *(word.replace("{boot}", f"{folder}/boot.lisp") for word in command),
        )
        return folder

    async def _monitor(
        self, keeper: Keeper, folder: str, output: ProcessLog, scope: trio.CancelScope
    ) -> None:
        """Copy the Lisp's log and renew its lease, logging in again whenever that breaks off."""
        with scope:
            while True:
                try:
                    await keeper.call("follow", folder, self._seen)
                    self._seen = int(await keeper.answer())
                    await self._follow(keeper, output)
                except BridgeError as error:
                    log.info("%s", error)
                    if error.code == "start-failed":
                        return self._note_end(error.message)
                await keeper.ssh.aclose()
                await trio.sleep(RETRY_SECONDS)
                try:
                    self._keeper = keeper = await Keeper.log_in(self._host)
                except BridgeError as error:
                    return self._note_end(error.message)

    async def _follow(self, keeper: Keeper, output: ProcessLog) -> None:
        async def renew() -> None:
            while True:
                await keeper.call("renew")
                await trio.sleep(min(5, self._host.grace / 4))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(renew)
            latest = b""
            while (data := await keeper.read()) and self._log is output:
                self._seen += len(data)
                os.write(output.descriptor, _ENDED.sub(b"", data))
                if ended := _ENDED.search(latest := latest[-100:] + data):
                    self._note_end(f"The Lisp exited with status {int(ended[1])}.")
            nursery.cancel_scope.cancel()

    def _note_end(self, how: str) -> None:
        if not self._ended.is_set():
            self._how_it_ended = how
            self._ended.set()

    def _without_swank(self) -> str:
        return (
            f"SWANK was not found on {self._host.destination}. Install it there (Debian calls it "
            "cl-swank), or give its folder there with --swank."
        )

    async def exit_report(self, seconds: float) -> str | None:
        with trio.move_on_after(seconds):
            await self._ended.wait()
        if self._log and self._ended.is_set():
            return f"{self._how_it_ended}{self._last_output()}"
        return None

    async def release(self) -> None:
        await self._close("leave")

    async def stop(self) -> None:
        await self._close("stop")

    async def _close(self, message: str) -> None:
        """Send the keeper a last message. If it is lost, the Lisp's lease expires instead."""
        keeper, output = self._keeper, self._log
        self._keeper = self._log = self._address = None
        self._monitoring.cancel()
        if output:
            output.close()
        if keeper:
            with trio.move_on_after(_LAST_MESSAGE_SECONDS, shield=True):
                await keeper.call(message)
                await keeper.ssh.wait_ended()
            await keeper.ssh.aclose()
