"""An image for the steps of one job of another image. No workspace lists it."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import TypeVar

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent, Outcome
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.context import Context
from swank_bridge.jobs.job import Job, Request
from swank_bridge.launch.choice import to_throw_away
from swank_bridge.launch.origin import Origin
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Record

_R = TypeVar("_R", bound=Record)
_UNWIND_SECONDS = 1


def throwaway_origin(workspace: Workspace, working: Image) -> Origin:
    """Return the origin for a fresh Lisp like `working`, or raise why there can be none."""
    options = replace(workspace.settings, project=working.root)
    return to_throw_away(working.profile, working.origin, options, workspace.context.nursery)


class Throwaway(Image):
    """What its steps print goes to `job`, which belongs to the image `working`."""

    def __init__(self, working: Image, job: Job, origin: Origin) -> None:
        # A context of its own keeps its jobs and its notes from the agent.
        context = Context(working.context.nursery, sync=False)
        super().__init__("throwaway", working.profile, origin, context, working.project)
        self._working = working
        self._job = job
        self._failure: Outcome | None = None
        self._idle = trio.Event()

    async def run(self, invocation: Invocation[_R]) -> Outcome | None:
        """Run one step. It gets no input, and an error in any thread is the end of it."""
        if self._failure:
            return self._failure
        step = self.runner.submit(invocation, Request(abort_on_error=True, internal=True))
        return (await self.runner.run_to_end(step)).outcome

    def tell(self, event: JobEvent) -> None:
        self._working.runner.apply(self._job, event)

    def hear(self, key: int, event: JobEvent) -> None:
        match event:
            case events.Output() | events.Doing() | events.Remark():
                self.tell(event)
            case events.Stopped(stop):
                self._fail(events.Unwound(stop))
            case _:
                super().hear(key, event)
                if isinstance(event, events.Finished):
                    self._idle.set()

    def link_broke(self, reason: str) -> None:
        self._fail(
            BridgeError("connection-lost", f"The connection to the throwaway Lisp broke: {reason}")
        )

    def link_down(self, error: BridgeError) -> None:
        if error.code == "image-died":
            error = BridgeError(error.code, f"The throwaway Lisp is gone. {error.message}")
        self._fail(error)

    def _fail(self, outcome: Outcome) -> None:
        self._failure = self._failure or outcome
        if isinstance(outcome, BridgeError):
            self.runner.end_all(outcome, waiting_too=True)
        for step in list(self.runner.jobs.values()):
            self.runner.finish(step, outcome)

    def pass_on_background(self) -> None:
        """Add what other threads have printed. A report of the Lisp's death has that already."""
        if fresh := self.link.take_background():
            self.tell(events.Output("stdout", self.link.background.text()[-fresh:]))

    async def end(self, ended: trio.Event) -> None:
        with trio.CancelScope(shield=True):
            if self.runner.jobs:  # A cancelled step may have cleanup forms.
                self._idle = trio.Event()
                with trio.move_on_after(_UNWIND_SECONDS):
                    await self._idle.wait()
            await self.disconnect(stop=True)
        ended.set()


@contextlib.asynccontextmanager
async def open_throwaway(working: Image, job: Job, origin: Origin) -> AsyncIterator[Throwaway]:
    """Yield an image that is starting, and end it however the block ends."""
    image = Throwaway(working, job, origin)
    image.link.wake()
    try:
        yield image
    finally:
        image.pass_on_background()
        # A cancelled job does not wait for this. In a sandbox, a slow one costs the working image.
        ended = trio.Event()
        working.context.nursery.start_soon(image.end, ended)
        await ended.wait()
