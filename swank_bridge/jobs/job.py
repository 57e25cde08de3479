"""A piece of work in an image. Only its own methods change it, which a test checks."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import Any, Generic, NamedTuple, TypeVar

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import Fields, JobEvent, Outcome, Stream
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.texts import Transcript
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.paths import SAME_PATHS, PathMap
from swank_bridge.protocol.person import Activity, Wait
from swank_bridge.protocol.records import Record, Stop, Text

_R = TypeVar("_R", bound=Record)


class State(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    INPUT = "waiting for input"
    PERSON = "in the person's debugger"
    DONE = "finished"


# The state that each event leads to. Other events leave it as it is, and none leads out of DONE.
_NEXT_STATE: dict[type, State] = {
    events.Resumed: State.RUNNING,
    events.Stopped: State.STOPPED,
    events.Answered: State.STOPPED,
    events.WantsInput: State.INPUT,
    events.Finished: State.DONE,
}


class Known(IntEnum):
    """How much the agent has been told of a job."""

    NOTHING = 0
    NUMBER = 1
    FINISHED = 2
    OUTCOME = 3


def plain_text(result: Record) -> str:
    return result.text.strip("\n").rstrip() if isinstance(result, Text) else ""


@dataclass(frozen=True)
class Request(Generic[_R]):
    """How a job, or a command to a stopped job, is to be run and shown."""

    title: str = ""
    # Puts the result into words, or raises BridgeError if it is a failure. It goes with the job,
    # since any later call may collect the result.
    render: Callable[[_R], str] = plain_text
    package: str | None = None
    abort_on_error: bool = False
    # The bridge's own job: it is neither journalled nor listed, and no limit refuses it.
    internal: bool = False
    read_only: bool = False  # It runs none of the agent's code, so the person need not allow it.
    destructive: bool = False  # The person must approve it, whatever their mode.
    risky: bool = False  # It replaces or reloads what is the person's, so the careful mode asks.
    allowed: bool = False  # It is a step of work that the person has approved as a whole.
    # For the person's activity buffer.
    unseen: bool = False
    kind: Activity = Activity.EVAL
    file: str | None = None
    line: int | None = None
    patch: tuple[str, ...] | None = None  # An edit's lead, old text, new text and trail.
    # In place of `render`, where that would be slow. It runs in a thread, as part of the job.
    digest: Callable[[_R], str | Text] | None = None


class Answer(NamedTuple):
    outcome: Outcome
    render: Callable[[Any], str]


@dataclass(eq=False)
class Job:
    id: int
    image: str
    request: Request[Any]
    key: int  # The backend's name for it.
    invocation: Invocation[Record] | None = None  # None if we did not start it in the Lisp.
    state: State = State.RUNNING
    persons: bool = False  # Whether its thread is the person's.
    # Whether it is a thread's error that the agent has not worked on. Limits drop these first.
    unasked: bool = False
    known: Known = Known.NOTHING
    started: float = field(default_factory=trio.current_time)
    begun: bool = False  # Whether any of it has run.
    doing: str = ""
    waiting_on: Wait | None = None
    stops: list[Stop] = field(default_factory=list)
    last_stop: Stop | None = None
    output: dict[Stream, Transcript] = field(default_factory=dict)  # Not yet shown.
    remarks: list[str] = field(default_factory=list)  # Not yet shown.
    answer: Answer | None = None  # To a command, if not yet shown.
    outcome: Outcome | None = None
    cancelled: bool = False  # Whether that is how it ended.
    has_time_limit: bool = False  # Whether something is waiting to end it at its timeout.
    watchers: int = 0  # Calls that are waiting on it.
    delegate: "Job | None" = None  # If the bridge performs this job, its current step in the Lisp.
    turn: trio.Lock = field(default_factory=trio.Lock)  # One command at a time.
    # By level of the debugger: a command may itself stop, and answer after later ones.
    _commands: dict[int, tuple[Invocation[Record], Request[Any]]] = field(default_factory=dict)
    _why_cancelled: BridgeError | None = None
    _waiters: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot)

    @property
    def has_result(self) -> bool:
        return self.outcome is not None and not isinstance(self.outcome, events.Ended)

    @property
    def uncollected(self) -> bool:
        return self.has_result and self.known < Known.OUTCOME

    @property
    def standing(self) -> str:
        """Its state, in words that tell a job that ran to its end from one that did not."""
        if self.cancelled:
            return "cancelled"
        return "aborted" if self.outcome == events.Ended("aborted") else str(self.state)

    # What happens to it

    def begin(self) -> None:
        self.begun = True

    def apply(self, event: JobEvent, paths: PathMap = SAME_PATHS) -> None:
        if self.state is State.DONE:
            return
        match event:
            case events.Output(stream, text):
                self.output.setdefault(stream, Transcript()).add(text)
            case events.Doing(text):
                self.doing = text
            case events.Remark(text):
                self.remarks += [text] * (text not in self.remarks)
            case events.Resumed(level):
                del self.stops[level - 1 :]
            case events.Stopped(stop):
                self.stops[stop.level - 1 :] = [stop]
                self.last_stop = stop
            case events.Answered(outcome):
                asked, request = self._commands.get(len(self.stops), (None, self.request))
                self.answer = Answer(_checked(outcome, asked, paths), request.render)
            case events.Finished(outcome):
                if isinstance(outcome, events.Unwound):
                    self.last_stop = outcome.stop
                self.outcome = _checked(outcome, self.invocation, paths)
                self.answer, self.stops = None, []
                if outcome == events.Ended("cancelled"):
                    self.cancelled, self.outcome = True, self._why_cancelled or self.outcome
                elif isinstance(outcome, BridgeError):
                    self.cancelled = outcome.code == "cancelled"
        if state := _NEXT_STATE.get(type(event)):
            self.state, self.waiting_on = state, None
            if state is not State.RUNNING:
                self._why_cancelled = None
            self._waiters.unpark_all()

    def resume(self) -> None:
        """Note that the job has been sent something that it must react to."""
        if self.state is not State.DONE:
            self.state, self.answer = State.RUNNING, None

    def command(self, invocation: Invocation[_R], request: Request[_R]) -> None:
        self._commands[len(self.stops)] = invocation, request
        self.unasked = False
        self.resume()

    def refuse_input(self, why: BridgeError) -> None:
        """Go back to waiting for input, with the reason why the last was not sent."""
        self.apply(events.WantsInput())
        self.answer = Answer(why, plain_text)

    def retract_drift(self) -> None:
        """Drop the lines on drift so far, which the job's next step will make untrue."""
        self.remarks = [line for line in self.remarks if not line.startswith("[drift]")]

    def wait_on(self, reason: Wait | None) -> None:
        self.waiting_on = reason

    def delegate_to(self, job: "Job") -> None:
        self.delegate = job

    def explain(self, outcome: Outcome) -> None:
        """Replace the outcome with one that says better why the job ended."""
        self.outcome = outcome

    def blame_cancellation_on(self, why: BridgeError) -> None:
        """Give the outcome that the job is to have, if the coming cancellation ends it."""
        self._why_cancelled = why

    @contextlib.contextmanager
    def time_limited(self) -> Iterator[None]:
        self.has_time_limit = True
        try:
            yield
        finally:
            self.has_time_limit = False

    def retitle(self, title: str) -> None:
        self.request = replace(self.request, title=title)

    def leave_to_person(self) -> None:
        self.state = State.PERSON

    # What the agent learns of it

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        self.watchers += 1
        try:
            yield
        finally:
            self.watchers -= 1

    async def settled(self) -> None:
        """Wait until the job needs the agent, or is done."""
        while self.state is State.RUNNING:
            await self._waiters.park()

    def make_known(self, known: Known) -> None:
        self.known = max(self.known, known)

    def take_answer(self) -> Answer | None:
        answer, self.answer = self.answer, None
        return answer

    def take_remarks(self) -> list[str]:
        remarks, self.remarks = self.remarks, []
        return remarks

    def take_output(self) -> dict[Stream, str]:
        output, self.output = self.output, {}
        return {stream: output[stream].text() for stream in events.STREAMS if stream in output}


def _checked(
    outcome: Outcome | Fields, asked: Invocation[Record] | None, paths: PathMap
) -> Outcome:
    if not isinstance(outcome, dict):
        return outcome
    return asked.read(outcome, paths) if asked else BridgeError("internal", "A stray result came.")
