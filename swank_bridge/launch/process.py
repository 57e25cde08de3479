"""A Lisp that we start on this machine. runtime/boot.lisp is the other half."""

import contextlib
import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import trio

from swank_bridge.backends.interface import Endpoint, SwankAddress
from swank_bridge.backends.runtime import plist
from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME, cache_folder, prune, shipped, state_folder
from swank_bridge.launch.find_swank import find_swank, swank_install_hint
from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.origin import Origin
from swank_bridge.locks import exclusively
from swank_bridge.profile import Launch, Profile, install_hint
from swank_bridge.wire import Sexp, dumps

_LISTENING = re.compile(r"^swank-bridge: listening on port (\d+)\r?\n", re.MULTILINE)
_NO_SWANK = "swank-bridge: SWANK was not found"
_CAUSE = re.compile(r"^.*(?:Heap exhausted|fatal error|Unhandled ).*$", re.MULTILINE)
_KEPT_RUNTIMES = 12
_LAST_WORDS = 1_500


class LocalProcess(Origin):
    owned = True

    def __init__(
        self, profile: Profile, project: Path | None, *, swank: Path | None, keep: bool
    ) -> None:
        assert profile.launch is not None
        self.kept = keep
        self._profile = profile
        self._launch: Launch = profile.launch
        self._project = project
        self._swank = swank or profile.launch.swank
        self._process: trio.Process | None = None
        self._log: ProcessLog | None = None
        self._address: SwankAddress | None = None

    @property
    def port(self) -> int | None:
        return self._address.port if self._address else None

    def describe(self) -> str:
        return "launched, and kept when the bridge ends" if self.kept else "launched"

    async def reach(self) -> Endpoint:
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

    async def _start(self) -> SwankAddress:
        swank = find_swank(self._swank)
        secret = secrets.token_hex(24)
        self._log = log = ProcessLog(self._profile.name)
        self._process = process = await self._spawn(log)
        settings: dict[str, Sexp] = {
            "swank": swank.as_posix() if swank else None,
            "listener": (RUNTIME / "listener.lisp").as_posix(),
            "secret": secret,
            "keep": self.kept,
            "log": log.path.as_posix(),
            "cache": _runtime_cache(),
        }
        assert process.stdin is not None
        with contextlib.suppress(trio.BrokenResourceError):  # Its log will say why.
            await process.stdin.send_all(f"{dumps(plist(settings))}\n".encode())
        return SwankAddress("127.0.0.1", await self._await_port(log), secret)

    async def _spawn(self, log: ProcessLog) -> trio.Process:
        boot = str(RUNTIME / "boot.lisp")
        command = [
            word.replace("{boot}", boot).replace("{elisp}", str(shipped("elisp")))
            for word in self._launch.command
        ]
        try:
            return await trio.lowlevel.open_process(
                command,
                stdin=subprocess.PIPE,
                stdout=log.descriptor,
                stderr=log.descriptor,
                cwd=self._project or Path.home(),
                env={"LANG": "C.UTF-8", **os.environ, **self._launch.env},
                # A signal to our process group must not reach an image that a person is in.
                start_new_session=True,
            )
        except OSError as error:
            raise BridgeError(
                "start-failed",
                f"Cannot run {command[0]} for profile {self._profile.name}: {error.strerror}. "
                f"To install it: {install_hint(self._profile)}",
            ) from error

    async def _await_port(self, log: ProcessLog) -> int:
        with trio.move_on_after(self._launch.timeout):
            while True:
                ended = await self.obituary(0.01)
                log.refresh()
                if listening := _LISTENING.search(log.recent):
                    log.take()
                    log.recent = ""
                    return int(listening[1])
                if ended and _NO_SWANK in log.recent:
                    raise BridgeError(
                        "start-failed",
                        f"SWANK was not found. To install it: {swank_install_hint()}. "
                        "Or give its folder with --swank.",
                    )
                if ended:
                    raise BridgeError(
                        "start-failed",
                        f"Profile {self._profile.name} did not start; `swank-bridge doctor` "
                        f"may tell more. {ended}",
                    )
        raise BridgeError(
            "start-failed",
            f"Profile {self._profile.name} was not ready in {self._launch.timeout:g} seconds. "
            f"Check that its command loads {{boot}}, or raise launch.timeout.{self._last_words()}",
        )

    async def obituary(self, patience: float) -> str | None:
        if self._process is None:
            return None
        with trio.move_on_after(patience):
            await self._process.wait()
        if (status := self._process.poll()) is None:
            return None
        how = f"exited with status {status}" if status >= 0 else f"was killed by {_signal(-status)}"
        return f"The Lisp {how}.{self._last_words()}"

    def _last_words(self) -> str:
        assert self._log is not None
        self._log.refresh()
        words = self._log.recent.strip()
        if len(words) > _LAST_WORDS:
            # A crash report has its cause on top, and pages of tables and addresses below.
            causes = list(_CAUSE.finditer(words))
            before = words[: causes[0].start()] if causes else words
            lines = dict.fromkeys(cause[0][:200] for cause in causes[-4:])
            whole = f"[all of it is in {self._log.path}]"
            words = "\n".join([before[-_LAST_WORDS // 2 :].strip(), *lines, whole]).strip()
        return f" Its last output:\n{words}" if words else ""

    def read_output(self) -> str:
        return self._log.take() if self._log and self._address else ""

    def latest_line(self) -> str:
        return self._log.recent.strip().rpartition("\n")[2] if self._log else ""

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
        if ready:
            process.terminate()  # Lets it unwind and run its exit hooks.
            with trio.move_on_after(2):
                await process.wait()
        if process.poll() is None:
            kill_group(process)
            await process.wait()


def _runtime_cache() -> str | None:
    try:
        folder = cache_folder()
        prune(folder, "*.*", keep=_KEPT_RUNTIMES)
    except OSError:
        return None  # It only saves time.
    return folder.as_posix()


def kill_group(process: trio.Process) -> None:
    """Kill a process that leads its own session, with what it started."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    else:
        process.kill()


def _signal(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
