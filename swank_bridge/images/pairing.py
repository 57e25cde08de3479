"""The person's side of one image: what they are shown, and what they allow.

Messages pass through the runtime to lisply-bridge.el; docs/internals/architecture.md lists them.
"""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent, Outcome, Result, Stop
from swank_bridge.backends.interface import Backend
from swank_bridge.errors import CODES, BridgeError
from swank_bridge.images.job import Job, Renderer, Request, State
from swank_bridge.wire import Keyword, Sexp

log = logging.getLogger(__name__)

_SHOWN_OUTPUT = 20_000  # Of one job. Emacs is slow to take a flood.
_SHOWN_RESULT = 2_000


@dataclass(frozen=True)
class _Held:
    job: Job
    proceed: Callable[[], None]
    refuse: Callable[[BridgeError], None]


@dataclass
class _Question:
    answered: trio.Event = field(default_factory=trio.Event)
    reply: Result = field(default_factory=dict)


class Pairing:
    def __init__(self) -> None:
        self.count = 0  # Of the Emacsen that have joined, with our package.
        self.mode = "free"
        self.backend: Backend | None = None
        self._held: dict[int, _Held] = {}
        self._questions: dict[int, _Question] = {}
        self._numbers = itertools.count(1)

    @property
    def present(self) -> bool:
        return self.count > 0

    def tell(self, kind: str, /, **fields: Sexp) -> None:
        if self.present and self.backend:
            self.backend.tell_person(kind, fields)

    # What they allow

    def admit(
        self, job: Job, proceed: Callable[[], None], refuse: Callable[[BridgeError], None]
    ) -> None:
        """Call `proceed` when the person allows it, which is usually now, or else `refuse`."""
        if self.mode == "free":
            self._state(job, "running")
            proceed()
        else:
            self._held[job.id] = _Held(job, proceed, refuse)
            job.waiting_on = self.mode
            self._state(job, self.mode)

    def release(self, job_id: int) -> _Held | None:
        if held := self._held.pop(job_id, None):
            held.job.waiting_on = None
        return held

    def decide(self, job_id: int, approved: bool, reason: str) -> None:
        if held := self.release(job_id):
            if approved:
                self._state(held.job, "running")
                held.proceed()
            else:
                why = f": {reason}" if reason else "."
                held.refuse(BridgeError("declined", f"The person declined to run this{why}"))

    def update(self, count: int, mode: str) -> None:
        self.count, self.mode = count, mode
        for held in list(self._held.values()):
            self.release(held.job.id)
            if self.present:
                self.admit(held.job, held.proceed, held.refuse)
            else:
                held.refuse(BridgeError("declined", "The person left before allowing this to run."))
        if not self.present:
            for question in self._questions.values():
                question.reply = {
                    "code": "no-person",
                    "message": "The person left without answering.",
                }
                question.answered.set()

    # What they are shown

    def show_request(self, job: Job, request: Request, package: str) -> None:
        if self.present and not (request.internal or request.unseen):
            job.shown = 0
            self.tell(
                "job",
                id=job.id,
                kind=request.kind,
                code=request.title[:_SHOWN_OUTPUT],
                package=request.package or job.request.package or package,
                file=request.file,
                line=request.line,
            )

    def show_standing(self, job: Job) -> None:
        if job.state is State.STOPPED:
            self._stop(job, job.stops[-1])
        else:
            waiting = "input" if job.state is State.INPUT else job.waiting_on
            self._state(job, waiting or "running")

    def show_event(self, job: Job, event: JobEvent) -> None:
        if not self.present or job.shown is None:
            return
        match event:
            case events.Output(text=text) if (room := _SHOWN_OUTPUT - job.shown) > 0:
                job.shown += len(text)
                ending = "\n[the rest is not shown]\n" if len(text) >= room else ""
                self.tell("output", id=job.id, text=text[:room] + ending)
            case events.Stopped() | events.WantsInput():
                self.show_standing(job)
            case events.Answered(outcome):
                self._outcome(job, "stopped", outcome, job.render_answer)
            case events.Finished(outcome):
                self._outcome(job, "finished", outcome, job.request.render)

    def _state(self, job: Job, state: str, **fields: Sexp) -> None:
        if job.shown is not None:
            self.tell("state", id=job.id, state=Keyword(state), **fields)

    def _stop(self, job: Job, stop: Stop, state: str = "stopped") -> None:
        place = next((frame.place for frame in stop.frames if frame.place.line), events.Place())
        text = f"{stop.type}: {stop.message[:_SHOWN_RESULT]}"
        self._state(job, state, text=text, error=True, file=place.file, line=place.line)

    def _outcome(self, job: Job, state: str, outcome: Outcome, render: Renderer) -> None:
        match outcome:
            case events.Unwound(stop):
                self._stop(job, stop, state)
            case events.Ended(how):
                words = "its thread has gone on" if how == "released" else how
                self._state(
                    job, state, text="; the agent is done with it" if job.persons else f"; {words}"
                )
            case BridgeError():
                self._state(job, state, text=str(outcome)[:_SHOWN_RESULT], error=True)
            case _:
                try:
                    text = render(outcome)
                except BridgeError as error:
                    text = str(error)
                except Exception:  # The agent's own call will report it.
                    log.exception("Job %d's result cannot be shown", job.id)
                    text = ""
                self._state(
                    job, state, text=text[:_SHOWN_RESULT] + "..." * (len(text) > _SHOWN_RESULT)
                )

    # What they are asked

    async def ask(self, operation: str, **fields: Sexp) -> Result:
        """Have Emacs carry out one of its fixed operations."""
        if not self.present:
            raise BridgeError(
                "no-person",
                "No person's Emacs is attached to this image. They can join with "
                "M-x lisply-bridge-start.",
            )
        number = next(self._numbers)
        question = self._questions[number] = _Question()
        try:
            self.tell("request", id=number, operation=operation, **fields)
            await question.answered.wait()
        finally:
            del self._questions[number]
            if not question.answered.is_set():
                self.tell("withdraw", id=number)
        if code := question.reply.get("code"):
            raise BridgeError(
                code if code in CODES else "internal", question.reply.get("message", "")
            )
        result: Result = question.reply.get("result", {})
        return result

    def hear_reply(self, reply: Result) -> None:
        if question := self._questions.get(reply.get("id", 0)):
            question.reply = reply
            question.answered.set()
