"""The I/O for a `Driver`: the REPL's pipes, timeouts and interrupts."""

import codecs
import contextlib
import logging
import math
from collections.abc import Iterator

import trio

from swank_bridge.backends.interface import Backend, JobOptions, Listener, Pipes
from swank_bridge.backends.repl.driver import Driver, StuckError
from swank_bridge.backends.repl.scanner import Piece, Scanner
from swank_bridge.backends.repl.script import MARK, Script
from swank_bridge.errors import BridgeError
from swank_bridge.profile import Capability, Profile
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Identity, Record

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.1
_INTERRUPT_SECONDS = 0.5  # Repeat this often: an interrupt sent before the code starts is lost.
_START_SECONDS = 180
_RECENT_CHARACTERS = 1_500
_GONE = (trio.BrokenResourceError, trio.ClosedResourceError)


class ReplBackend(Backend):
    def __init__(self, profile: Profile, pipes: Pipes, listener: Listener) -> None:
        self._profile = profile
        self._pipes = pipes
        self._listener = listener
        self._script = Script(profile)
        self._scanner = Scanner(self._script)
        self._typed, self._to_type = trio.open_memory_channel[str](math.inf)
        self._driver = Driver(self._script, self._typed.send_nowait)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._recent = ""  # The end of what it has printed since its last prompt.
        self._ready = False
        self._settled = trio.Event()  # Set at the first prompt, or when the REPL ends.
        self._interrupt_wanted = trio.Event()
        self._notifying = False
        self._scope = trio.CancelScope()
        self._closed = trio.Event()
        self._fault = ""
        self.identity = Identity(
            lisp=profile.name, server="its own REPL", pid=pipes.pid, life=self._script.mark
        )

    @classmethod
    async def connect(
        cls, nursery: trio.Nursery, profile: Profile, pipes: Pipes, listener: Listener
    ) -> "ReplBackend":
        """Type the profile's setup, and wait for the first prompt."""
        self = cls(profile, pipes, listener)
        if profile.repl.setup:
            self._typed.send_nowait(self._script.fill(profile.repl.setup))
        nursery.start_soon(self._run)
        timeout = profile.launch.timeout if profile.launch else _START_SECONDS
        with trio.move_on_after(timeout) as waiting:
            await self._settled.wait()
        if self._ready:
            return self
        await self.aclose()
        how = f"in {timeout:g} seconds" if waiting.cancelled_caught else "before the Lisp ended"
        prompt = profile.patterns.prompt and profile.patterns.prompt.pattern
        raise BridgeError(
            "start-failed",
            f"Profile {profile.name} did not start: nothing matched patterns.prompt '{prompt}' "
            f"{how}. {await self.wait_closed() or 'It printed nothing.'}",
        )

    def start(self, key: int, invocation: Invocation[Record], options: JobOptions) -> None:
        with self._driving() as driver:
            driver.start(key, invocation, options)

    def command(self, key: int, invocation: Invocation[Record]) -> None:
        with self._driving() as driver:
            driver.command(key, invocation)

    def send_input(self, key: int, text: str) -> None:
        with self._driving() as driver:
            driver.send_input(key, text)

    def interrupt(self, key: int) -> None:
        with self._driving() as driver:
            driver.interrupt(key)
        self._interrupt_wanted.set()

    def cancel(self, key: int, level: int | None = None) -> None:
        with self._driving() as driver:
            driver.cancel(key, level)
        self._interrupt_wanted.set()

    async def wait_closed(self) -> str:
        await self._closed.wait()
        words = self._recent.replace(self._script.mark, MARK).strip()
        return f"{self._fault} {words and 'Its last output:'}\n{words}".strip()

    async def aclose(self) -> None:
        self._scope.cancel()
        await self._closed.wait()

    @contextlib.contextmanager
    def _driving(self) -> Iterator[Driver]:
        """Deliver the driver's events only after it returns, since the listener may call back."""
        try:
            yield self._driver
        except StuckError as error:
            self._fault = str(error)
            self._scope.cancel()
        if not self._notifying:
            self._notifying = True
            try:
                while self._driver.events:
                    self._listener(*self._driver.events.popleft())
            finally:
                self._notifying = False

    async def _run(self) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    nursery.start_soon(self._notice_end)
                    if Capability.INTERRUPT in self._profile.capabilities:
                        nursery.start_soon(self._send_interrupts)
                    await self._read()
                    nursery.cancel_scope.cancel()
            self._hear(self._scanner.finish())
        finally:
            self._settled.set()
            self._closed.set()

    async def _read(self) -> None:
        timeout = math.inf
        while True:
            data = None
            with trio.move_on_after(timeout):
                try:
                    data = await self._pipes.receive.receive_some()
                except _GONE:
                    return
            if data is None:
                timeout = math.inf
                self._hear(self._scanner.pause())
            elif data:
                timeout = _PAUSE_SECONDS
                text = self._decoder.decode(data)
                log.debug("REPL printed %.2000r", text)
                self._hear(self._scanner.feed(text))
            else:
                return

    def _hear(self, pieces: list[Piece]) -> None:
        with self._driving() as driver:
            for piece in pieces:
                if self._ready:
                    driver.hear(piece)
                if isinstance(piece, str):
                    self._recent = (self._recent + piece)[-_RECENT_CHARACTERS:]
                elif piece.name == "prompt" or (self._ready and piece.name == "debugger"):
                    self._at_prompt()

    def _at_prompt(self) -> None:
        if not self._ready:
            for banner in self._script.find_all("banner", self._recent)[:1]:
                lisp = banner.groupdict().get("lisp") or banner[0]
                self.identity = self.identity.model_copy(update={"lisp": lisp.strip()})
            self._ready = True
            self._settled.set()
        self._recent = ""

    async def _write(self) -> None:
        with contextlib.suppress(*_GONE):  # The reader will find out why.
            async for text in self._to_type:
                log.debug("REPL was sent %.2000r", text)
                await self._pipes.send.send_all(text.encode(errors="replace"))

    async def _send_interrupts(self) -> None:
        while True:
            if self._driver.needs_interrupt:
                self._pipes.interrupt()
            wait = _INTERRUPT_SECONDS if self._driver.needs_interrupt else math.inf
            with trio.move_on_after(wait):
                await self._interrupt_wanted.wait()
            self._interrupt_wanted = trio.Event()

    async def _notice_end(self) -> None:
        await self._pipes.wait_ended()
        await trio.sleep(2 * _PAUSE_SECONDS)  # Let the reader collect its final output.
        self._scope.cancel()
