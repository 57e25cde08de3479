"""Ending a job that must not outlast its timeout, even if its call has answered already."""

from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, State

CANCEL_SECONDS = 2


@dataclass
class TimeLimit:
    image: Image
    job: Job
    expiry: float
    cancel: Callable[[], None]
    why: BridgeError  # The job's outcome, if it is cancelled.
    may_kill: bool = False  # Whether the Lisp is killed if the job will not be cancelled.
    over: trio.Event = field(default_factory=trio.Event)

    async def enforce(self) -> None:
        with self.job.time_limited():
            if not await _settles(self.job, self.expiry):
                self.job.blame_cancellation_on(self.why)
                self.cancel()
                await self._see_it_end()
        self.over.set()

    async def _see_it_end(self) -> None:
        job, patience = self.job, trio.current_time() + CANCEL_SECONDS
        await _settles(job, patience)
        # A job that the bridge performs ends at once, whether or not its delegate does.
        last = job.delegate or job
        if self.may_kill and not await _settles(last, patience):
            with last.watched():  # The job's outcome reports the death.
                reason = f"job {job.id} passed its deadline, and would not be cancelled"
                self.image.origin.kill(reason)
                await _settles(last, patience + CANCEL_SECONDS)
            if last.outcome:
                job.explain(last.outcome)


async def _settles(job: Job, deadline: float) -> bool:
    with trio.move_on_at(deadline):
        await job.settled()
    return job.state is not State.RUNNING
