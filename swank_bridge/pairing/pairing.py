"""The person's side of one image: who is there, what they allow, and acting on what they say."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import Fields, JobEvent
from swank_bridge.errors import CODES, BridgeError
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.jobs.runner import Runner
from swank_bridge.pairing.activity import ActivityFeed
from swank_bridge.pairing.debuggers import PersonsDebuggers
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import (
    EditorAction,
    EditorAnswer,
    FromPerson,
    Mode,
    ToPerson,
    Wait,
)
from swank_bridge.protocol.records import Debugger
from swank_bridge.wire import Sexp

_MODES = {
    Mode.FREE: "lets you run code freely again",
    Mode.PAUSED: "has paused you: code that you send will wait",
    Mode.APPROVAL: "now approves each evaluation before it runs",
}


@dataclass(frozen=True)
class _Held:
    least: Mode  # The mode that it is held to when the person lets all else run.
    proceed: Callable[[], None]
    refuse: Callable[[BridgeError], None]


class Pairing:
    """The supervisor of an image's jobs."""

    def __init__(self, runner: Runner, can_pass_debuggers: Callable[[], bool]) -> None:
        self.partners = 0  # How many Emacs sessions have joined with lisply-bridge.el.
        self.others = 0  # People and other agents, as the image last told us.
        self.mode = Mode.FREE
        self.debuggers = PersonsDebuggers(runner)
        self._runner = runner
        self._can_pass_debuggers = can_pass_debuggers
        self._note = runner.context.note
        self._feed = ActivityFeed(self.tell)
        self._held: dict[Job, _Held] = {}
        self._handed_over: set[Job] = set()
        self._wanted_when_stopped: set[Job] = set()
        self._questions: dict[int, trio.MemorySendChannel[Fields]] = {}
        self._numbers = itertools.count(1)

    @property
    def present(self) -> bool:
        return self.partners > 0

    def tell(self, kind: ToPerson, /, **fields: Sexp) -> None:
        if self.present and self._runner.backend:
            self._runner.backend.tell_person(kind, fields)

    def introduce(self) -> None:
        """Tell Emacs who we are and what we are doing."""
        self.tell(ToPerson.HELLO, name=self._runner.context.agent_name)
        for job in self._runner.jobs.values() if self.present else ():
            self._show(job)

    def _show(self, job: Job) -> None:
        self._feed.show_request(job, job.request, self._runner.package)
        self._feed.show_state(job)

    def disconnected(self, *, others_remain: bool) -> None:
        """Forget the person. If only the connection broke, assume that other clients remain."""
        self._update(0, Mode.FREE)
        self.others *= others_remain
        self.debuggers.keep_only(set())

    # What they allow

    def admit(
        self,
        job: Job,
        request: Request[Any],
        proceed: Callable[[], None],
        refuse: Callable[[BridgeError], None],
    ) -> None:
        if self.present:
            self._feed.show_request(job, request, self._runner.package)
        if request.internal or request.read_only or (self.mode is Mode.FREE and not self.present):
            proceed()
        else:
            least = Mode.APPROVAL if request.destructive and self.present else Mode.FREE
            self._run_or_hold(job, _Held(least, proceed, refuse))

    def _run_or_hold(self, job: Job, held: _Held, *, approved: bool = False) -> None:
        mode = Mode.FREE if approved else held.least if self.mode is Mode.FREE else self.mode
        if mode is not Mode.FREE:
            self._held[job] = held
            job.wait_on(Wait(mode))
        self._feed.show_state(job)
        if mode is Mode.FREE:
            held.proceed()

    def release(self, job: Job) -> bool:
        return self._take_held(job) is not None

    def _take_held(self, job: Job) -> _Held | None:
        if held := self._held.pop(job, None):
            job.wait_on(None)
        return held

    def _update(self, partners: int, mode: Mode) -> None:
        self.partners, self.mode = partners, mode
        for job in list(self._held):
            if (held := self._take_held(job)) and self.present:
                self._run_or_hold(job, held)
            elif held:
                held.refuse(BridgeError("declined", "The person left before allowing this to run."))
        for question in () if self.present else self._questions.values():
            question.send_nowait(
                {"code": "no-person", "message": "The person left without answering."}
            )

    def observe(self, job: Job, event: JobEvent) -> None:
        self._feed.show_event(job, event)
        if job not in self._handed_over and job not in self._wanted_when_stopped:
            return
        if isinstance(event, events.Stopped):
            if job in self._handed_over:
                self._note(f"The person has handed job {job.id} back.")
            self._handed_over.discard(job)
            if job in self._wanted_when_stopped:  # The agent's own call goes on waiting.
                self.hand_over(job)
        elif isinstance(event, events.Resumed | events.Answered | events.Finished):
            self._handed_over.discard(job)
        if isinstance(event, events.Stopped | events.Finished):
            self._wanted_when_stopped.discard(job)

    # What they say

    def hear(self, kind: FromPerson, fields: Fields) -> None:
        runner = self._runner
        job = next((job for job in runner.context.jobs if job.id == fields.get("id")), None)
        match kind:
            case FromPerson.OTHERS:
                self.others = fields["count"]
            case FromPerson.PARTNERS:
                self._hear_partners(fields.get("count", 0), Mode(fields["mode"]))
            case FromPerson.OFFER if self._can_pass_debuggers():
                self.debuggers.announce_offer(Debugger(**fields, offered=True))
            case FromPerson.OFFER:
                why = f"a debugger cannot be passed on in image {runner.name}"
                self._note(f"The person wants help with a {fields['type']}, but {why}.")
                self._request(0, EditorAction.MESSAGE, text=f"Sorry, {why}.")
            case FromPerson.REPLY if question := self._questions.get(fields.get("id", 0)):
                question.send_nowait(fields)
            case FromPerson.APPROVE if job and (held := self._take_held(job)):
                self._run_or_hold(job, held, approved=True)
            case FromPerson.DECLINE if job and (held := self._take_held(job)):
                why = f": {fields['reason']}" if fields.get("reason") else "."
                held.refuse(BridgeError("declined", f"The person declined to run this{why}"))
            case FromPerson.CANCEL if job and job.state is not State.DONE:
                self._note(f"The person cancelled job {job.id}.")
                runner.cancel(job)
            case FromPerson.INTERRUPT | FromPerson.DEBUG if job and job.key in runner.jobs:
                self._break_in(job, open_debugger=kind is FromPerson.DEBUG)

    def _hear_partners(self, count: int, mode: Mode) -> None:
        name, joined = self._runner.name, count > self.partners
        if bool(count) != self.present:
            self._note(
                f"A person is in image {name} with you; lisp_editor reaches them."
                if count
                else f"The person has left image {name}."
            )
        if count and mode is not self.mode:
            self._note(f"The person {_MODES[mode]}.")
        self._update(count, mode)
        if joined:
            self.introduce()

    def _break_in(self, job: Job, *, open_debugger: bool) -> None:
        open_debugger = open_debugger and self._can_pass_debuggers()
        if job.state in (State.RUNNING, State.INPUT) and not job.waiting_on:
            self._note(f"The person interrupted job {job.id}.")
            self._runner.interrupt(job)
            if open_debugger:
                self._wanted_when_stopped.add(job)
        elif open_debugger and job.state is State.STOPPED:
            self._note(f"The person has opened job {job.id}'s debugger.")
            self.hand_over(job)

    # Passing debuggers

    def hand_over(self, job: Job) -> None:
        """Open a stopped job in SLDB."""
        self._runner.command(job, operations.HAND_OVER(), Request(internal=True))
        self._handed_over.add(job)
        job.wait_on(Wait.HANDED_OVER)
        self._feed.show_state(job)

    async def take_over(self, job: Job) -> None:
        await self.debuggers.take_over(job)
        self._show(job)

    # What they are asked

    def _request(self, number: int, action: EditorAction, **fields: Sexp) -> None:
        self.tell(ToPerson.REQUEST, id=number, operation=action.value, **fields)

    async def ask(self, action: EditorAction, **fields: Sexp) -> EditorAnswer:
        if not self.present:
            raise BridgeError(
                "no-person",
                "No person's Emacs is attached to this image. They can join with "
                "M-x lisply-bridge-start.",
            )
        number = next(self._numbers)
        self._questions[number], replies = trio.open_memory_channel[Fields](math.inf)
        try:
            self._request(number, action, **fields)
            reply = await replies.receive()
        except trio.Cancelled:
            self.tell(ToPerson.WITHDRAW, id=number)
            raise
        finally:
            del self._questions[number]
        if code := reply.get("code"):
            raise BridgeError(code if code in CODES else "internal", reply.get("message", ""))
        return EditorAnswer.model_validate(reply.get("result", {}))
