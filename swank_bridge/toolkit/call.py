"""One call of a tool: its deadline, its progress, and its wait for a job."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, TypeVar

import trio

from swank_bridge.backends.events import Ended, Outcome, Unwound
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Job, Known, Request, State
from swank_bridge.profile import Capability
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.person import Activity, Wait
from swank_bridge.protocol.records import BLOCKED, Picture, Record
from swank_bridge.surrogates import scrub
from swank_bridge.toolkit.manual import Description
from swank_bridge.toolkit.overtime import CANCEL_SECONDS, TimeLimit
from swank_bridge.toolkit.reply import Reply, fold_repeats, shorten
from swank_bridge.toolkit.stops import stop_text

# Takes the seconds waited so far and a line about what is happening.
Progress: TypeAlias = Callable[[float, str], Awaitable[None]]

_PROGRESS_SECONDS = 0.5
_R = TypeVar("_R", bound=Record)
_WAITS: dict[Wait | None, str] = {
    Wait.PAUSED: "The person has paused you; it will run when they resume",
    Wait.APPROVAL: "Waiting for the person's approval",
    Wait.HANDED_OVER: "The person has its debugger",
    Wait.ANSWER: "Waiting for the person's answer",
    Wait.EMACS: "Waiting for the person's Emacs, which is busy",
}


@dataclass
class Call:
    workspace: Workspace
    timeout: float
    progress: Progress | None = None
    built_in: Mapping[str, Description] = field(default_factory=dict)  # The tools, by name.
    confined: bool = False  # Whether its job runs code in a sandbox, from an unconfined image.
    answer_within: float = math.inf  # The client waits no longer, whatever the timeout.
    # Says why its job cannot go on, if that is so for a reason that the Lisp does not know.
    obstacle: Callable[[], str] = str

    def __post_init__(self) -> None:
        self.started = trio.current_time()
        self.allow(self.timeout)

    def allow(self, seconds: float) -> None:
        """Give the work `seconds`. The call itself may have to answer sooner."""
        self._allowed = seconds
        self.timeout = min(seconds, self.answer_within)
        self.deadline = self.started + self.timeout

    def image_of(self, job: Job) -> Image:
        return self.workspace.image(job.image)

    async def run(
        self,
        image: Image,
        invocation: Invocation[_R],
        request: Request[_R],
        *,
        cancel_late: bool = False,
    ) -> Reply:
        """Start a job and tell where it stands at the deadline."""
        return await self.follow(image.runner.submit(invocation, request), cancel_late=cancel_late)

    async def follow(self, job: Job, *, cancel_late: bool = False) -> Reply:
        """Wait for a job that this call has set going."""
        image = self.image_of(job)
        cancel = partial(image.runner.cancel, job)
        await self.watch(job, on_cancel=cancel)
        if not (cancel_late and job.state is State.RUNNING):
            return self.report(job)
        why = self._too_late(", as on_timeout=cancel asks.")
        if trio.current_time() < self.started + self._allowed:
            limit = TimeLimit(image, job, self.started + self._allowed, cancel, why)
            image.context.nursery.start_soon(limit.enforce)
            return self.report(job)
        job.blame_cancellation_on(why)
        return await self.cancel(job)

    def _too_late(self, ending: str) -> BridgeError:
        return BridgeError("timeout", f"The job was cancelled after {self._allowed:g} s{ending}")

    async def command(self, job: Job, invocation: Invocation[_R], request: Request[_R]) -> Reply:
        """Have a stopped job do something, once it has answered earlier callers."""
        with trio.move_on_at(self.deadline if job.turn.locked() else math.inf) as waiting:
            await job.turn.acquire()
        if waiting.cancelled_caught:
            raise BridgeError("busy", f"Job {job.id} is still serving another call. Try again.")
        try:
            self.require_idle(job)
            image, level = self.image_of(job), len(job.stops)
            image.runner.command(job, invocation, request)
            await self.watch(job, on_cancel=lambda: image.runner.cancel(job, level))
            return self.report(job)
        finally:
            job.turn.release()

    def require_idle(self, job: Job) -> None:
        if job.stops and job.state is not State.STOPPED:
            doing = _WAITS.get(job.waiting_on, f"It is {job.state} inside its debugger")
            raise BridgeError("busy", f"Job {job.id} is occupied. {doing}. See lisp_job.")
        self.workspace.jobs.find(job.id, State.STOPPED)

    async def cancel(self, job: Job) -> Reply:
        self.image_of(job).runner.cancel(job)
        self.allow(trio.current_time() - self.started + CANCEL_SECONDS)
        await self.watch(job, patient=True)
        reply = self.report(job)
        if job.outcome == Ended("released") and not job.persons:
            reply.body = f"; job {job.id} is over: its thread goes on from where it was stopped"
        elif job.state is State.RUNNING and self.timeout < self._allowed:
            reply.body += "\nIt was told to stop, and has not stopped yet."
        elif job.state is State.RUNNING:
            reply.body += (
                "\nIt was told to stop, but is in cleanup forms or has interrupts off. "
                "Cancel it again; lisp_image restart is the last resort."
            )
        return reply

    async def watch(
        self, job: Job, on_cancel: Callable[[], None] | None = None, *, patient: bool = False
    ) -> None:
        """Wait until the job settles or the deadline passes, sending progress meanwhile.

        Unless `patient`, stop waiting for a job that cannot go on until the agent acts.
        """
        await self._wait(job, on_cancel, patient)
        image = self.workspace.images.get(job.image)
        if job.state is State.RUNNING and image and (self.confined or image.origin.confined):
            await self._confine(image, job, on_cancel or partial(image.runner.cancel, job))

    async def _confine(self, image: Image, job: Job, cancel: Callable[[], None]) -> None:
        """In a sandbox no job runs on past its timeout, even if that means killing the Lisp."""
        if job.has_time_limit or (image.link.starting and job.request.kind is Activity.IMAGE):
            return  # An earlier call's timeout holds, or it is only waiting for the Lisp.
        why = self._too_late(": in a sandbox none outlasts its call. Give a larger timeout.")
        limit = TimeLimit(image, job, self.started + self._allowed, cancel, why, may_kill=True)
        image.context.nursery.start_soon(limit.enforce)
        if self._blocked(job):
            return
        with job.watched(), trio.move_on_at(self.started + self.answer_within):
            await limit.over.wait()

    def _blocked(self, job: Job) -> str:
        """Return why the job cannot go on until the agent acts, if that is so."""
        doing = self.doing(job)
        return doing if doing.startswith(BLOCKED) else self.obstacle()

    def doing(self, job: Job) -> str:
        """Return the job's line of progress, with our numbers for the jobs that it names."""
        step = job.delegate if job.delegate and job.delegate.outcome is None else job
        numbers = {str(one.key): one.id for one in self.workspace.jobs if one.image == job.image}
        return re.sub(
            r"(?<=job )-\d+", lambda key: str(numbers.get(key[0], "?")), step.doing or job.doing
        )

    async def _wait(self, job: Job, on_cancel: Callable[[], None] | None, patient: bool) -> None:
        told = 0
        try:
            with job.watched():
                while job.state is State.RUNNING and trio.current_time() < self.deadline:
                    with trio.move_on_at(
                        min(self.deadline, trio.current_time() + _PROGRESS_SECONDS)
                    ):
                        await job.settled()
                    if job.state is State.RUNNING and not patient and self._blocked(job):
                        return
                    if self.progress and job.state is State.RUNNING:
                        printed = sum(text.length for text in job.output.values())
                        line, told = self._progress_line(job, printed > told), printed
                        with trio.move_on_at(self.deadline):
                            await self.progress(trio.current_time() - self.started, scrub(line))
        except trio.Cancelled:
            if on_cancel:
                on_cancel()
                self._note_giving_up(job)
            raise

    def _note_giving_up(self, job: Job) -> None:
        """The client shows the agent no reply to a call that it gave up, so the next one says."""
        if math.isfinite(self.timeout) and not job.request.internal:
            what = f"Your command to job {job.id}" if job.stops else f"Job {job.id}"
            self.workspace.context.note(
                f"{what} was cancelled when the client gave up its call after "
                f"{trio.current_time() - self.started:.0f} s: {shorten(job.request.title, 40)}"
            )

    def _progress_line(self, job: Job, has_printed: bool) -> str:
        if has_printed:
            return "\n".join(text.latest()[-500:].strip() for text in job.output.values())
        image = self.workspace.images.get(job.image)
        if image and image.link.starting:
            return f"Starting {image.name}. {image.origin.latest_line()}".strip()
        return _WAITS.get(job.waiting_on) or self.doing(job) or f"Job {job.id} is running"

    def report(self, job: Job) -> Reply:
        """Tell where the job stands, behind the output that has not been shown yet."""
        reply = self._state_reply(job)
        reply.output, reply.job = dict(job.take_output().items()), job.id
        if "warnings" in reply.output:
            reply.output["warnings"] = fold_repeats(reply.output["warnings"])
        reply.remarks = job.take_remarks()
        if job.state is State.DONE and not job.known:
            self.workspace.jobs.forget(job)
        job.make_known(Known.OUTCOME if job.state is State.DONE else Known.NUMBER)
        return reply

    def _state_reply(self, job: Job) -> Reply:
        if job.outcome is not None:
            return _outcome_reply(job, job.outcome, job.request.render)
        if answer := job.take_answer():
            return _outcome_reply(job, *answer)
        if job.state is State.STOPPED:
            return debugger_reply(self.image_of(job), job)
        if job.state is State.INPUT:
            return Reply(f"[input job={job.id}] Answer with lisp_job input, or cancel it.")
        if job.state is State.PERSON:
            return Reply(f"; job {job.id} is the person's debugger: lisp_debug show reads it")
        if job.waiting_on:
            return Reply(
                f"[running job={job.id}] {_WAITS[job.waiting_on]}. lisp_job can wait or cancel."
            )
        if blocked := self._blocked(job):
            way = "See lisp_image threads" if "in a deadlock" in blocked else "Deal with that first"
            return Reply(f"[running job={job.id}] {blocked}. {way}; lisp_job can wait or cancel.")
        image = self.workspace.images.get(job.image)
        doing = (
            f"Image {job.image} is starting"
            if image and image.link.starting
            else self.doing(job) or "Still going"
        )
        return Reply(
            f"[running job={job.id}] {doing} after {trio.current_time() - job.started:.1f} s. "
            "lisp_job can wait, interrupt or cancel."
        )


def debugger_reply(image: Image, job: Job, *, whole: bool = False) -> Reply:
    stop = job.stops[-1]
    can_retry = Capability.FRAME_RETRY in image.capabilities and stop.frames
    ways = "restart, abort, or fix the code and retry_frame" if can_retry else "restart or abort"
    if stop.type == "PROBE-STOP":
        ways = "restart CONTINUE. The probe stops each call until it is removed"
    elif stop.type == "INTERRUPT" and job.key < 0:
        ways = "restart CONTINUE lets the thread go on, and restart ABORT unwinds it"
    return Reply(
        f"[debugger job={job.id} level={stop.level}] {stop_text(stop, live=True, whole=whole)}\n"
        f"Go on with lisp_debug: {ways}.",
        is_error=True,
        job=job.id,
    )


def _outcome_reply(job: Job, outcome: Outcome, render: Callable[[Any], str]) -> Reply:
    match outcome:
        case BridgeError():
            return Reply.failure(outcome)
        case Unwound(stop):
            return Reply.failure(BridgeError("lisp-error", stop_text(stop, live=False)))
        case Ended("released") if job.persons:  # SWANK ends their threads when they leave.
            return Reply(f"; job {job.id} is over: its thread took a restart, or the person left")
        case Ended("released"):
            return Reply(f"; job {job.id} is over: its thread took the restart")
        case Ended("cancelled") if job.persons:
            return Reply(f"; job {job.id} is the person's again")
        case Ended(how):
            return Reply(f"; job {job.id} {how}")
    try:
        return Reply(render(outcome), pictures=[outcome] if isinstance(outcome, Picture) else [])
    except BridgeError as error:
        return Reply.failure(error)
