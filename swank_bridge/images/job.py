"""A piece of work in an image, and the state that its events leave it in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

import trio

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent, Outcome, Result, Stop, Stream
from swank_bridge.backends.interface import Operation
from swank_bridge.images.texts import Transcript

# Puts a result into words, or raises BridgeError if it is a failure. It goes with the job, since
# any later call may collect the result.
Renderer: TypeAlias = Callable[[Result], str]


class State(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    INPUT = "waiting for input"
    PERSON = "in the person's debugger"
    DONE = "finished"


@dataclass(frozen=True)
class Request:
    """What a job is to do."""

    operation: Operation
    title: str = ""
    render: Renderer = str
    package: str | None = None
    abort_on_error: bool = False
    # The bridge's own errand: it is neither journalled nor listed, and no limit refuses it.
    internal: bool = False
    read_only: bool = False  # It runs none of the agent's code, so the person need not allow it.
    # For the person's activity buffer.
    unseen: bool = False
    kind: str = "eval"
    file: str | None = None
    line: int | None = None


@dataclass(eq=False)
class Job:
    id: int
    image: str
    request: Request
    key: int  # The backend's name for it.
    started: float = field(default_factory=trio.current_time)
    state: State = State.RUNNING
    stops: list[Stop] = field(default_factory=list)
    last_stop: Stop | None = None
    output: dict[Stream, Transcript] = field(default_factory=dict)  # Not yet shown.
    outcome: Outcome | None = None
    answer: Outcome | None = None  # To the last command, if not yet shown.
    render_answer: Renderer = str
    doing: str = ""
    begun: bool = False  # Whether any of it has run.
    watchers: int = 0  # Calls that are waiting on it.
    known: bool = False  # Whether the agent has been told its number.
    announced: bool = False  # Whether the agent has been told that it finished.
    collected: bool = False  # Whether the agent has seen its outcome.
    task: trio.CancelScope | None = None  # Of a job that the bridge itself performs.
    step: Operation | None = None  # The agent's code that such a job has sent as an errand.
    waiting_on: str | None = None  # What the person has to do before it goes on.
    persons: bool = False  # Whether its thread is the person's.
    shown: int | None = None  # How much of its output the person has seen, if they see it at all.
    on_stop: Callable[[], None] | None = None
    turn: trio.Lock = field(default_factory=trio.Lock)  # One command at a time.
    _changed: trio.Event = field(default_factory=trio.Event)

    @property
    def has_result(self) -> bool:
        return self.outcome is not None and not isinstance(self.outcome, events.Ended)

    def apply(self, event: JobEvent) -> None:
        match event:
            case events.Output(stream, text):
                self.output.setdefault(stream, Transcript()).add(text)
                return
            case events.Doing(text):
                self.doing = text
                return
            case events.Resumed(level):
                del self.stops[level - 1 :]
                self.state = State.RUNNING
            case events.Stopped(stop):
                self.stops[stop.level - 1 :] = [stop]
                self.last_stop = stop
                self.state = State.STOPPED
            case events.WantsInput():
                self.state = State.INPUT
            case events.Answered(outcome):
                self.answer = outcome
                self.state = State.STOPPED
            case events.Finished(outcome):
                if isinstance(outcome, events.Unwound):
                    self.last_stop = outcome.stop
                self.outcome, self.answer, self.stops = outcome, None, []
                self.state = State.DONE
        self.waiting_on = None
        self._changed.set()
        self._changed = trio.Event()

    def resume(self) -> None:
        """Note that the job has been sent something that it must react to."""
        if self.state is not State.DONE:
            self.state, self.answer = State.RUNNING, None

    async def settled(self) -> None:
        """Wait until the job needs the agent, or is done."""
        while self.state is State.RUNNING:
            await self._changed.wait()

    def take_output(self) -> dict[Stream, str]:
        output, self.output = self.output, {}
        return {stream: output[stream].text() for stream in events.STREAMS if stream in output}
