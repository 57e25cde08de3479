"""The person's side of one image: who is there, what they allow, and acting on what they say."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import Fields, JobEvent
from swank_bridge.errors import CODES, BridgeError
from swank_bridge.jobs.job import Job, Request, State
from swank_bridge.jobs.runner import Runner
from swank_bridge.pairing.activity import ActivityFeed
from swank_bridge.pairing.consent import Consent, Step
from swank_bridge.pairing.debuggers import PersonsDebuggers
from swank_bridge.pairing.requests import PersonsRequests
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import (
    Approval,
    EditorAction,
    EditorAnswer,
    FromPerson,
    Mode,
    Sent,
    ToPerson,
    ToRuntime,
    Wait,
)
from swank_bridge.protocol.records import Debugger
from swank_bridge.wire import Sexp

_MODES = {
    Mode.FREE: "lets you run code freely again",
    Mode.CAREFUL: "is asked before you replace what is theirs, reset a variable, reload or exit",
    Mode.PAUSED: "has paused you: code that you send will wait",
    Mode.APPROVAL: "now approves each evaluation before it runs",
}


class Pairing:
    """The supervisor of an image's jobs."""

    def __init__(self, runner: Runner, can_pass_debuggers: Callable[[], bool]) -> None:
        self.partners = 0  # How many Emacs sessions have joined with lisply-bridge.el.
        self.others = 0  # People and other agents, as the image last told us.
        self.debuggers = PersonsDebuggers(runner)
        self.requests = PersonsRequests(runner, self.debuggers, can_pass_debuggers)
        self._runner = runner
        self._can_pass_debuggers = can_pass_debuggers
        self._note = runner.context.note
        self._feed = ActivityFeed(self.tell)
        self.consent = Consent(self._feed.show_state)
        self._handed_over: set[Job] = set()
        self._wanted_when_stopped: set[Job] = set()
        self._questions: dict[int, trio.MemorySendChannel[Fields]] = {}
        self._numbers = itertools.count(1)

    @property
    def present(self) -> bool:
        return self.partners > 0

    @property
    def mode(self) -> Mode:
        return self.consent.mode

    def tell_runtime(self, kind: ToRuntime, /, **fields: Sexp) -> None:
        if self._runner.backend:
            self._runner.backend.tell_person(kind, fields)

    def tell(self, kind: ToPerson, /, **fields: Sexp) -> None:
        if self.present and self._runner.backend:
            self._runner.backend.tell_person(kind, fields)

    def say(self, text: str) -> None:
        self._request(0, EditorAction.MESSAGE, text=text)

    def give_name(self) -> None:
        self.tell_runtime(ToRuntime.NAME, name=self._runner.context.agent_name)
        self.tell(ToPerson.HELLO, name=self._runner.context.agent_name)

    def introduce(self) -> None:
        """Tell Emacs who we are and what we are doing."""
        self.give_name()
        for job in dict.fromkeys([*self._runner.jobs.values(), *self.consent.held]):
            self._show(job)

    def _show(self, job: Job) -> None:
        held = self.consent.held.get(job)
        request = held.request if held and held.request.title else job.request
        self._feed.show_request(job, request, self._runner.package)
        self._feed.show_state(job)

    def disconnected(self, *, others_remain: bool) -> None:
        """Forget the person. If only the connection broke, assume that other clients remain."""
        self._update(0, Mode.FREE)
        self.others *= others_remain
        self.requests.waiting = 0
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
            self._hold(job, Step(request, proceed, refuse))

    def _hold(self, job: Job, step: Step) -> None:
        self.consent.admit(job, step)
        if job.waiting_on and not self.present:
            self._note("The person is away, and the mode that they chose holds until they return.")

    def _ask_consent(self, job: Job, risks: str) -> None:
        """The job has stopped short of doing something that the careful mode asks about."""

        def answer(refusal: BridgeError | None = None) -> None:
            why = refusal.message if refusal else None
            self.tell_runtime(ToRuntime.CONSENT, key=job.key, refusal=why)

        job.begin()
        if job.request.allowed:
            answer()
        else:
            self._feed.explain_wait(job, f"It would {risks}.", self._runner.package)
            self._hold(job, Step(Request(risky=True), answer, answer))

    def release(self, job: Job) -> bool:
        return self.consent.release(job) is not None

    def _update(self, partners: int, mode: Mode) -> None:
        self.partners = partners
        self.consent.update(mode, present=self.present)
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
        jobs = [*runner.context.jobs, *self.consent.held]
        job = next((job for job in jobs if job.id == fields.get("id")), None)
        runner.context.news.set()
        match kind:
            case FromPerson.OTHERS:
                self.others = fields["count"]
            case FromPerson.PARTNERS:
                mode = Mode.CAREFUL if fields.get("careful") else Mode(fields["mode"])
                self.requests.waiting = fields.get("requests", 0)
                self._hear_partners(fields.get("count", 0), mode)
            case FromPerson.SENT:
                runner.context.on_request(fields.get("text", ""))
            case FromPerson.TAKEN:
                self.requests.hear([Sent(**one) for one in fields.get("requests", ())])
            case FromPerson.CONSENT if asking := runner.jobs.get(fields["key"]):
                self._ask_consent(asking, fields["text"])
            case FromPerson.OFFER if self._can_pass_debuggers():
                self.debuggers.announce_offer(Debugger(**fields, offered=True))
            case FromPerson.OFFER:
                why = f"a debugger cannot be passed on in image {runner.name}"
                self._note(f"The person wants help with a {fields['type']}, but {why}.")
                self.say(f"Sorry, {why}.")
            case FromPerson.REPLY if question := self._questions.get(fields.get("id", 0)):
                question.send_nowait(fields)
            case FromPerson.APPROVE if job:
                amendment = {key: fields.get(key, "") for key in ("seen", "amended")}
                self.consent.approve(job, Approval(**amendment if fields.get("amends") else {}))
            case FromPerson.DECLINE if job:
                self.consent.decline(job, fields.get("reason", ""))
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
        if mode is not self.mode:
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
