"""The jobs of all images, by number."""

import itertools
from collections.abc import Iterator
from typing import Any

from swank_bridge import limits
from swank_bridge.backends.events import Ended, Unwound
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Known, Request, State
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Record, Stop


class JobTable:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._internal = itertools.count(1_000_000_000)  # So that the agent's numbers have no gaps.
        self._jobs: dict[int, Job] = {}
        self._current: list[Job] = []  # So that a call need not look through the finished ones.
        self.last_aborted: tuple[int, Stop] | None = None

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self._jobs.values()))

    def current(self) -> list[Job]:
        """Return the jobs that are unfinished, or whose result the agent has not heard of."""
        self._current = [
            job
            for job in self._current
            if job.id in self._jobs
            and (job.outcome is None or (job.has_result and job.known < Known.FINISHED))
        ]
        return self._current

    def create(
        self, image: str, request: Request[Any], invocation: Invocation[Record] | None = None
    ) -> Job:
        if request.internal:
            number = next(self._internal)
            return Job(number, image, request, number, invocation)
        if (
            sum(job.outcome is None and not job.unasked for job in self.current())
            >= limits.LIVE_JOBS
        ):
            raise BridgeError(
                "limit",
                f"{limits.LIVE_JOBS} jobs are unfinished already. lisp_job list shows them; "
                "cancel some, or wait for them.",
            )
        number = next(self._numbers)
        return self._add(Job(number, image, request, number, invocation))

    def adopt(self, image: str, request: Request[Any], key: int = 0, persons: bool = False) -> Job:
        """Add a job for a thread that we did not start. No limit refuses it."""
        number, state = next(self._numbers), State.PERSON if persons else State.RUNNING
        job = Job(
            number, image, request, key or number, None, state, persons, not persons, Known.NUMBER
        )
        return self._add(job)

    def _add(self, job: Job) -> Job:
        self._jobs[job.id] = job
        self._current.append(job)
        return job

    def note_finished(self, job: Job) -> None:
        agents = job.id in self._jobs and (job.watchers or not job.unasked)
        if agents and job.last_stop and isinstance(job.outcome, Ended | Unwound):
            self.last_aborted = job.id, job.last_stop
        if job.watchers and not job.known:
            return  # Its call is about to report it and forget it.
        finished = [job for job in self if job.state is State.DONE and not job.watchers]
        # Other threads' jobs go first, and results that are still to be collected go last.
        finished.sort(key=lambda job: (not job.unasked, job.uncollected))
        for old in finished[: -limits.FINISHED_JOBS]:
            self.forget(old)

    def forget(self, job: Job) -> None:
        self._jobs.pop(job.id, None)

    def find_stopped(self, number: int | None, image: str | None = None) -> Job:
        """Like `find`, but a job that is busy inside its debugger counts as stopped."""
        for job in reversed(self._jobs.values()):
            if job.stops and (job.id == number if number else image in (None, job.image)):
                return job
        return self.find(number, State.STOPPED, image=image)

    def find(self, number: int | None, *states: State, image: str | None = None) -> Job:
        """Return job `number`, or else the newest job, in one of `states`."""
        wanted = " or ".join(states)
        if number is None:
            for job in reversed(self._jobs.values()):
                if job.state in states and image in (None, job.image):
                    return job
            raise BridgeError("stale-job", f"No job is {wanted}. lisp_job list shows the jobs.")
        if number not in self._jobs:
            raise BridgeError(
                "stale-job",
                f"There is no job {number}, or it ended long ago. lisp_job list shows the jobs.",
            )
        job = self._jobs[number]
        if job.state not in states:
            raise BridgeError(
                "stale-job",
                f"Job {number} is {job.standing}, not {wanted}. lisp_job wait tells more.",
            )
        return job
