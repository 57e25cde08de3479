"""What the Lisps that load runtime/boot.lisp have in common, wherever they run: a log to read."""

import re

import trio

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.launch.find_swank import swank_install_hint
from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.origin import Origin
from swank_bridge.launch.stuck import STUCK, in_debugger
from swank_bridge.profile import Launch, Profile

_LISTENING = re.compile(r"^swank-bridge: listening on port (\d+)\r?\n", re.MULTILINE)
_NO_SWANK = "swank-bridge: SWANK was not found"
_CAUSE = re.compile(
    r"^.*(?:Heap exhausted|fatal error|Unhandled |debugger invoked ).*"
    r"(?:\n(?: +\S|#<THREAD ).*){0,3}",  # SBCL may wrap the first line before the thread.
    re.MULTILINE,
)
_OUTPUT_CHARACTERS = 1_500


class NoSwank(BridgeError):
    """The Lisp started, and found no SWANK to load."""


class Booted(Origin):
    owned = True

    def __init__(self, profile: Profile) -> None:
        assert profile.launch is not None
        self._profile = profile
        self._launch: Launch = profile.launch
        self._log: ProcessLog | None = None
        self._address: SwankAddress | None = None

    @property
    def is_local(self) -> bool:
        return self._is_here(self._address)

    def read_output(self) -> str:
        return self._log.take() if self._log and self._address else ""

    def latest_line(self) -> str:
        return self._log.recent.strip().rpartition("\n")[2] if self._log else ""

    def _without_swank(self) -> str:
        return (
            f"SWANK was not found. To install it: {swank_install_hint()}. "
            "Or give its folder with --swank."
        )

    async def _await_port(self, log: ProcessLog) -> int:
        with trio.move_on_after(self._launch.timeout):
            while True:
                ended = await self.exit_report(0.01)
                log.refresh()
                if listening := _LISTENING.search(log.recent):
                    log.take()
                    log.recent = ""
                    return int(listening[1])
                if ended and _NO_SWANK in log.recent:
                    raise NoSwank("start-failed", self._without_swank())
                if not ended and in_debugger(log.recent):
                    raise BridgeError(
                        "start-failed", f"Profile {self._profile.name} {STUCK}{self._last_output()}"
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
            f"Check that its command loads {{boot}}, or raise launch.timeout.{self._last_output()}",
        )

    def _last_output(self) -> str:
        assert self._log is not None
        self._log.refresh()
        words = self._log.recent.strip()
        if len(words) > _OUTPUT_CHARACTERS:
            # A crash report has its cause on top, and pages of tables and addresses below.
            causes = list(_CAUSE.finditer(words))
            before = words[: causes[0].start()] if causes else words
            lines = dict.fromkeys(cause[0][:400] for cause in causes[-4:])
            whole = f"[all of it is in {self._log.path}]"
            words = "\n".join([before[-_OUTPUT_CHARACTERS // 2 :].strip(), *lines, whole]).strip()
        return f" Its last output:\n{words}" if words else ""
