"""A copy of a running Lisp. runtime/parts/fork.lisp is the other half."""

import contextlib
import os
import re
import secrets
import select
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeAlias

import trio

from swank_bridge import limits
from swank_bridge.backends.interface import SwankAddress
from swank_bridge.folders import prune
from swank_bridge.launch.log import ProcessLog
from swank_bridge.launch.origin import Origin
from swank_bridge.protocol.records import Copy

_ENDING_SECONDS = 5
_OUTPUT_CHARACTERS = 1_500
_CRASH = re.compile("Heap exhausted|fatal error|CORRUPTION WARNING")


def _open_new_pipe(path: Path) -> int:
    if sys.platform == "win32":
        raise NotImplementedError
    os.mkfifo(path, 0o600)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A writer needs one.
    writer = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    os.close(reader)
    return writer


def _has_reader(writer: int) -> bool:
    if sys.platform == "win32":
        raise NotImplementedError
    poll = select.poll()
    poll.register(writer, 0)  # A pipe without a reader reports an error.
    return not poll.poll(0)


class Child:
    """Our hold on a process that a Lisp forks: its lifeline and its log.

    The lifeline is a named pipe. The kernel kills the child when we write to it or close it, so
    the child ends with this bridge however that ends, and we never signal a pid that is not ours.
    """

    def __init__(self) -> None:
        self.log = ProcessLog("copy")
        self.lifeline = self.log.path.with_suffix(".pipe")
        prune(self.lifeline.parent, "*.pipe", keep=limits.IMAGES)  # Killed bridges leave them.
        self._writer = _open_new_pipe(self.lifeline)
        self._ended = False

    @property
    def files(self) -> dict[str, str]:
        """The arguments by which the operation that forks finds them."""
        return {"lifeline": self.lifeline.as_posix(), "log": self.log.path.as_posix()}

    @property
    def alive(self) -> bool:
        return not self._ended and _has_reader(self._writer)

    async def ends_within(self, seconds: float) -> bool:
        with trio.move_on_after(seconds):
            while self.alive:
                await trio.sleep(0.005)
        return not self.alive

    def last_output(self) -> str:
        if not self._ended:
            self.log.refresh()
        words = self.log.recent.strip()
        if crash := _CRASH.search(words):  # Its cause is on top, and pages of addresses follow.
            words = words[crash.start() :][: _OUTPUT_CHARACTERS // 2]
        return f" Its last output:\n{words[-_OUTPUT_CHARACTERS:]}" if words else ""

    async def end(self) -> None:
        self.lifeline.unlink(missing_ok=True)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._writer, b".")
        with trio.CancelScope(shield=True):
            await self.ends_within(_ENDING_SECONDS)
        self._ended = True
        os.close(self._writer)
        self.log.close()
        self.log.path.unlink(missing_ok=True)


# Has the original fork a child that listens for a secret.
Fork: TypeAlias = Callable[[Child, str], Awaitable[Copy]]


class Copied(Origin):
    """To start it again is to copy the original again. Nobody else can join it."""

    owned = True
    disposable = True

    def __init__(self, original: str, project: Path | None, fork: Fork) -> None:
        self.project = project
        self.copy: Copy | None = None  # What the original said of the latest one.
        self._original = original
        self._fork = fork
        self._child: Child | None = None

    def describe(self) -> str:
        return f"a copy of {self._original}"

    async def reach(self) -> SwankAddress:
        if self.address is None or self._child is None or not self._child.alive:
            await self.stop()
            self._child = child = Child()
            secret = secrets.token_hex(24)
            try:
                self.copy = await self._fork(child, secret)
            except BaseException:
                await self.stop()
                raise
            child.lifeline.unlink()  # Both ends are open, and a killed bridge could not do this.
            self.address = SwankAddress("127.0.0.1", self.copy.port, secret)
        return self.address

    async def exit_report(self, seconds: float) -> str | None:
        child = self._child
        if child and await child.ends_within(seconds):
            return f"The copy has ended.{child.last_output()}"
        return None

    def read_output(self) -> str:
        return self._child.log.take() if self._child else ""

    async def release(self) -> None:
        await self.stop()

    async def stop(self) -> None:
        child, self._child, self.address = self._child, None, None
        if child:
            await child.end()
