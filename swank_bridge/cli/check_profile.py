"""`swank-bridge profiles --check`: try a profile on its Lisp, and say which pattern failed."""

import argparse
import math
from dataclasses import replace

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent
from swank_bridge.backends.interface import JobOptions, Pipes
from swank_bridge.backends.repl import ReplBackend
from swank_bridge.backends.repl.report import ONLY_ABORT
from swank_bridge.cli.check_capabilities import try_capabilities
from swank_bridge.cli.common import find_project, prepare, run_async
from swank_bridge.launch.repl import ReplProcess
from swank_bridge.profile import Profile, Transport, load_profile
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Stop, Values

# These mean the same in every Lisp.
_SUM, _MISTAKE = "(+ 1 2)", "(no-such-function 1)"
_START_SECONDS, _STEP_SECONDS = 20, 5
_SHOWN_CHARACTERS = 2_000


class _FailedError(Exception):
    pass


class _Recorder(trio.abc.ReceiveStream):
    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self.data = b""

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        data = bytes(await self._stream.receive_some(max_bytes))
        self.data = (self.data + data)[-_SHOWN_CHARACTERS:]
        return data

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Trial:
    def __init__(self, profile: Profile, pipes: Pipes) -> None:
        self._profile = profile
        self._recorder = _Recorder(pipes.receive)
        self._pipes = replace(pipes, receive=self._recorder)
        self._heard, self._events = trio.open_memory_channel[JobEvent](math.inf)

    async def run(self, nursery: trio.Nursery) -> None:
        patterns = self._profile.patterns
        repl = await ReplBackend.connect(nursery, self._profile, self._pipes, self._hear)
        print(f"ok      patterns.prompt: {repl.identity.lisp} has started")

        event = await self._evaluate(repl, 1, _SUM)
        self._expect("patterns.prompt", f"it comes again after {_SUM}", event is not None)
        result = event.outcome if isinstance(event, events.Finished) else None
        if patterns.done:
            self._expect("patterns.done", f"{_SUM} ends", result != events.Ended("aborted"))
        self._expect("repl.evaluate", f"{_SUM} returns", isinstance(result, Values))
        if patterns.value and isinstance(result, Values):
            values = [value.text.strip() for value in result.values]
            self._expect("patterns.value", f"{_SUM} gives 3", values == ["3"])

        event = await self._evaluate(repl, 2, _MISTAKE)
        if patterns.debugger or event is None:
            stopped = isinstance(event, events.Stopped)
            self._expect("patterns.debugger", f"{_MISTAKE} stops", stopped)
        if isinstance(event, events.Stopped):
            await self._try_debugger(repl, event.stop)
        else:
            failed = isinstance(getattr(event, "outcome", None), events.Unwound)
            self._expect("patterns.error", f"{_MISTAKE} is an error", failed)

    async def _try_debugger(self, repl: ReplBackend, stop: Stop) -> None:
        patterns = self._profile.patterns
        if patterns.error:
            self._expect("patterns.error", "the error has a message", bool(stop.message))
        if patterns.restart:
            self._expect("patterns.restart", "it has restarts", stop.restarts != (ONLY_ABORT,))
        self._recorder.data = b""
        repl.cancel(2)
        left = isinstance(await self._outcome(), events.Finished)
        self._expect("repl.abort", "it leaves the debugger", left)

    def _hear(self, _key: int, event: JobEvent) -> None:
        if isinstance(event, events.Stopped | events.Finished):
            self._heard.send_nowait(event)

    async def _evaluate(self, repl: ReplBackend, key: int, code: str) -> JobEvent | None:
        self._recorder.data = b""
        repl.start(key, operations.EVAL(code=code), JobOptions(self._profile.package or ""))
        return await self._outcome()

    async def _outcome(self) -> JobEvent | None:
        with trio.move_on_after(_STEP_SECONDS):
            return await self._events.receive()
        return None

    def _expect(self, key: str, what: str, holds: bool) -> None:
        if holds:
            print(f"ok      {key}: {what}")
            return
        section, name = key.split(".")
        setting = getattr(getattr(self._profile, section), name)
        setting = f"'{getattr(setting, 'pattern', setting)}'" if setting else "not set"
        lines = self._recorder.data.decode(errors="replace").splitlines(keepends=True)
        text = "\n".join(f"  {line!r}" for line in lines) or "  nothing"
        raise _FailedError(f"FAILED  {key}: {what}\nIt is {setting}, and the Lisp printed:\n{text}")


def check(arguments: argparse.Namespace) -> int:
    """Print each step, and return the exit status."""
    arguments.profile, arguments.journal = arguments.check, False
    settings = prepare(arguments)
    profile = settings.applied_to(load_profile(arguments.check))
    if profile.transport is not Transport.STDIO or profile.launch is None:
        return run_async(try_capabilities, settings)
    if "timeout" not in profile.launch.model_fields_set:
        launch = profile.launch.model_copy(update={"timeout": _START_SECONDS})
        profile = profile.model_copy(update={"launch": launch})
    try:
        run_async(_check, profile)
    except _FailedError as failure:
        print(failure)
        return 1
    print(f"Profile {profile.name} works. Input, interrupts and frames were not tried.")
    return 0


async def _check(profile: Profile) -> None:
    process = ReplProcess(profile, find_project(None))
    try:
        async with trio.open_nursery() as nursery:
            await _Trial(profile, await process.reach()).run(nursery)
            nursery.cancel_scope.cancel()
    finally:
        await process.stop()
