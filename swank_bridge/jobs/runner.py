"""Starting and steering the jobs of one image.

A job may be submitted at any time. If there is no connection, it waits for one.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeVar

import trio

from swank_bridge import limits
from swank_bridge.backends import events
from swank_bridge.backends.events import Fields, JobEvent, Outcome
from swank_bridge.backends.interface import Backend, JobOptions
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.context import Context
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.profile import Capability
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.paths import SAME_PATHS, PathMap
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Record, Text
from swank_bridge.store.faults import unexpected
from swank_bridge.wire import Sexp

log = logging.getLogger(__name__)

_R = TypeVar("_R", bound=Record)

# Set by a task that no call waits for. If the Lisp is lost under it, the next call reports that.
UNATTENDED = ContextVar("unattended", default=False)


class Supervisor(Protocol):
    """Whoever sees the jobs, and may hold them back."""

    def admit(
        self,
        job: Job,
        request: Request[Any],
        proceed: Callable[[], None],
        refuse: Callable[[BridgeError], None],
    ) -> None:
        """Call `proceed` when the request may run, which is usually now, or else `refuse`."""

    def release(self, job: Job) -> bool:
        """Forget a job's request, and say whether it was being held back."""

    def observe(self, job: Job, event: JobEvent) -> None: ...


class Runner:
    supervisor: Supervisor

    def __init__(
        self,
        name: str,
        context: Context,
        connect: Callable[[], None],
        require: Callable[[Capability], None],
    ) -> None:
        self.name = name
        self.context = context
        # Nothing is sent while this is None: the jobs are then about to hear why it is.
        self.backend: Backend | None = None
        self.package = ""
        self.jobs: dict[int, Job] = {}  # By key: those that the backend has, or is about to.
        self.following: dict[str, Sexp] = {}  # Arguments for each operation that runs code.
        self.used = False  # Whether the agent has run code in the image.
        self.unreported_loss: BridgeError | None = None
        self._connect = connect
        self._require = require
        self._waiting: list[Job] = []  # For a connection.
        self._performing: dict[Job, trio.CancelScope] = {}

    @property
    def paths(self) -> PathMap:
        return self.backend.paths if self.backend else SAME_PATHS

    # Starting jobs

    def submit(self, invocation: Invocation[_R], request: Request[_R]) -> Job:
        self._check(invocation)
        if loss := self.unreported_loss:
            self.unreported_loss = loss if UNATTENDED.get() else None
            raise BridgeError(loss.code, f"Nothing was evaluated. {loss.message}")
        job = self.context.jobs.create(self.name, request, invocation)
        self.used |= not (request.internal or request.read_only)
        if self.backend:
            self._begin(job)
        else:
            self._waiting.append(job)
            self._connect()
        return job

    def _followed(self, invocation: Invocation[_R], request: Request[_R]) -> Invocation[_R]:
        if invocation.operation.follows and not (request.internal or request.read_only):
            return invocation.given(self.following)
        return invocation

    def _check(self, invocation: Invocation[Record] | None) -> None:
        if invocation and invocation.capability:
            self._require(invocation.capability)

    def _begin(self, job: Job) -> None:
        def start() -> None:
            options = JobOptions(self.package, job.request.package, job.request.abort_on_error)
            if self.backend and job.invocation:
                invocation = self._followed(job.invocation, job.request)
                self.backend.start(job.key, self._guarded(invocation), options)

        self.jobs[job.key] = job
        self._admit(job, start)

    def _guarded(self, invocation: Invocation[Record]) -> Invocation[Record]:
        """Have an exit stop in the debugger. The runtime knows by itself when a person is there."""
        if not self.context.outlives_us(self.name):
            return invocation
        return invocation.given({"guard_exit": True})

    def _admit(self, job: Job, proceed: Callable[[], None]) -> None:
        self.supervisor.admit(job, job.request, proceed, partial(self.finish, job))

    def perform(self, request: Request[_R], work: Callable[[Job], Awaitable[_R]]) -> Job:
        """Make a job of `work`, which the bridge itself carries out."""
        job = self.context.jobs.create(self.name, request)
        self._performing[job] = scope = trio.CancelScope()
        self.used |= not request.read_only
        self._admit(
            job, partial(self.context.nursery.start_soon, self._carry_out, job, scope, work)
        )
        return job

    async def _carry_out(
        self, job: Job, scope: trio.CancelScope, work: Callable[[Job], Awaitable[Record]]
    ) -> None:
        outcome: Outcome = events.Ended("cancelled")
        job.begin()
        try:
            with scope:
                outcome = await work(job)
        except BridgeError as error:
            outcome = error
        except Exception as error:
            log.exception("Job %d failed", job.id)
            outcome = unexpected(error)
        self.finish(job, outcome)

    async def await_consent(self, job: Job, request: Request[Any]) -> None:
        """Show the person the next step of a job that we perform, and wait until it may run."""
        decided, refusals = trio.Event(), list[BridgeError]()

        def refuse(error: BridgeError) -> None:
            refusals.append(error)
            decided.set()

        self.supervisor.admit(job, request, decided.set, refuse)
        await decided.wait()
        if refusals:
            raise refusals[0]

    async def run_internal(
        self, invocation: Invocation[Record], package: str | None = None, within: Job | None = None
    ) -> Job:
        """Run an operation for the bridge's own purposes, or as a step of the job `within`."""
        job = self.submit(invocation, Request(package=package, abort_on_error=True, internal=True))
        if within:
            within.delegate_to(job)
        return await self.run_to_end(job)

    async def run_to_end(self, job: Job) -> Job:
        """Wait for the end of a job that no call will steer. It gets no input."""
        with contextlib.nullcontext() if UNATTENDED.get() else job.watched():
            try:
                await job.settled()
                while job.state is State.INPUT:
                    self._send_input(job, "")
                    await job.settled()
            finally:
                self.cancel(job)
                self.context.jobs.forget(job)
        return job

    async def ask(
        self, invocation: Invocation[_R], package: str | None = None, within: Job | None = None
    ) -> _R:
        """Return the result of an internal job, or raise why there is none."""
        return result_of(invocation, (await self.run_internal(invocation, package, within)).outcome)

    # Steering jobs

    def command(self, job: Job, invocation: Invocation[_R], request: Request[_R]) -> None:
        """Have a stopped job do something on top of its stack."""

        def send() -> None:
            if self.backend:
                self.backend.command(job.key, self._followed(invocation, request))

        self._check(invocation)
        job.command(invocation, request)
        self.supervisor.admit(job, request, send, lambda why: self.apply(job, events.Answered(why)))

    def offer_input(self, job: Job, text: str) -> None:
        """Send the agent's input once the person allows it: the job may well evaluate it."""

        def refuse(error: BridgeError) -> None:
            job.refuse_input(error)
            self.supervisor.observe(job, events.WantsInput())

        job.resume()
        request = Request[Record](text.rstrip() if text else "; end of file", kind=Activity.INPUT)
        self.supervisor.admit(job, request, partial(self._send_input, job, text), refuse)

    def _send_input(self, job: Job, text: str) -> None:
        job.resume()
        if self.backend:
            self.backend.send_input(job.key, text)

    def interrupt(self, job: Job) -> None:
        if job.key not in self.jobs or job.waiting_on:
            raise BridgeError("busy", f"Job {job.id} is not running code. Wait, or cancel it.")
        job.resume()
        if self.backend:
            self.backend.interrupt(job.key)

    def cancel(self, job: Job, level: int | None = None) -> None:
        """End a job or, if it is still stopped at `level`, only what it is doing there."""
        if job.state is State.DONE:
            return
        never_began = self.supervisor.release(job) and not job.begun
        if never_began or job in self._waiting:
            self._waiting = [other for other in self._waiting if other is not job]
            self.finish(job, events.Ended("cancelled"))
        elif job in self._performing:
            self._performing[job].cancel()
        else:
            job.resume()
            if self.backend:
                self.backend.cancel(job.key, level)

    # Hearing of jobs

    def apply(self, job: Job, event: JobEvent) -> None:
        job.apply(event, self.paths)
        self.supervisor.observe(job, event)

    def finish(self, job: Job, outcome: Outcome | Fields) -> None:
        self.jobs.pop(job.key, None)
        self._performing.pop(job, None)
        self.supervisor.release(job)
        self.apply(job, events.Finished(outcome))
        self.context.jobs.note_finished(job)

    def adopt(self, key: int, thread: str) -> None:
        """Make a job of a thread that we did not start, and that has met an error."""
        request = Request[Record](f"an error in thread {thread}", kind=Activity.THREAD)
        self.jobs[key] = self.context.jobs.adopt(self.name, request, key)

    def hear(self, job: Job, event: JobEvent) -> None:
        job.begin()
        if not isinstance(event, events.Finished):
            self.apply(job, event)
        elif job.request.digest and job.invocation and isinstance(event.outcome, dict):
            self._digest(job, job.request.digest, job.invocation.read(event.outcome, self.paths))
        else:
            self.finish(job, event.outcome)
        if isinstance(event, events.Stopped):
            if job.key < 0 and event.stop.type in ("INTERRUPT", "PROBE-STOP"):
                job.retitle(job.request.title.removeprefix("an error in "))
            self._limit_stops()

    def _digest(
        self, job: Job, digest: Callable[[_R], str | Text], result: _R | BridgeError
    ) -> None:
        async def work(_job: Job) -> Text:
            if isinstance(result, BridgeError):
                raise result
            done = await trio.to_thread.run_sync(digest, result, abandon_on_cancel=True)
            return Text(text=done) if isinstance(done, str) else done

        del self.jobs[job.key]  # The Lisp is done with it.
        self._performing[job] = scope = trio.CancelScope()
        self.context.nursery.start_soon(self._carry_out, job, scope, work)

    def _limit_stops(self) -> None:
        """Abort the oldest stopped jobs, those of other threads before the agent's own."""
        stopped = [job for job in self.jobs.values() if job.state is State.STOPPED]
        stopped.sort(key=lambda job: not job.unasked)
        for job in stopped[: -limits.STOPPED_JOBS]:
            self.context.dropped.setdefault(job.stops[0].type, []).append(job.id)
            self.cancel(job)

    # Hearing of the connection

    def start_waiting_jobs(self) -> None:
        waiting, self._waiting = self._waiting, []
        for job in waiting:
            try:
                self._check(job.invocation)  # The capabilities are known only once connected.
            except BridgeError as error:
                self.finish(job, error)
            else:
                self._begin(job)

    def end_all(self, error: BridgeError, *, waiting_too: bool) -> bool:
        """End the jobs of a lost connection. Say whether a waiting call will report the loss."""
        jobs = list(self.jobs.values())
        if waiting_too:
            jobs, self._waiting = jobs + self._waiting, []
        for job in jobs:
            self.finish(job, error)
        return any(job.watchers for job in jobs)


def result_of(invocation: Invocation[_R], outcome: Outcome | None) -> _R:
    if isinstance(outcome, invocation.result):
        return outcome
    raise failure_of(outcome)


def failure_of(outcome: Outcome | None) -> BridgeError:
    """Return the error for an outcome that is not a result."""
    match outcome:
        case BridgeError():
            return outcome
        case events.Unwound(stop):
            return BridgeError("lisp-error", f"{stop.type}: {stop.message}")
    return BridgeError("cancelled", "The job was aborted.")
