"""What can happen to a job, whatever the backend."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from swank_bridge.errors import BridgeError

# An operation's result. The tool that asked for it knows its shape, and checks it with a Record.
Result: TypeAlias = dict[str, Any]

Stream: TypeAlias = Literal["stdout", "stderr", "warnings"]
STREAMS: tuple[Stream, ...] = ("stdout", "stderr", "warnings")


class Record(BaseModel):
    """Data from a Lisp. NIL fields are left out on the way here, so they need a default."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Place(Record):
    """Where some code is. Code that came from no file has only its `source`."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    source: str = ""
    stale: bool = False  # The file has changed, so the line is at best the function's first.

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return f"{where} (file changed since it was loaded)" if self.stale else where


class Frame(Record):
    number: int
    call: str
    place: Place = Place()
    folded: int = 0  # How many more frames of the same function follow.


class Backtrace(Record):
    frames: tuple[Frame, ...] = ()
    depth: int = 0


class Local(Record):
    name: str
    value: str


class Locals(Record):
    locals: tuple[Local, ...] = ()
    more_locals: int = 0


class Restart(Record):
    name: str
    description: str = ""


class Stop(Backtrace, Locals):
    """One level of the debugger, with its top frames and the first one's locals."""

    level: int
    type: str
    standard_type: str = ""  # Its nearest ancestor that the language itself defines.
    message: str = ""
    near: tuple[str, ...] = ()
    progress: str = ""  # Such as "form 2 of 3".
    restarts: tuple[Restart, ...] = ()
    callee: str = ""  # The Lisp's own function that frame 0 called.


@dataclass(frozen=True, slots=True)
class Output:
    stream: Stream
    text: str


@dataclass(frozen=True, slots=True)
class Defined:
    """A top-level form that is worth replaying has been evaluated."""

    label: str
    code: str
    package: str


@dataclass(frozen=True, slots=True)
class PackageChanged:
    name: str


@dataclass(frozen=True, slots=True)
class Adopted:
    """A thread that we did not start has met an error, and is a job from here on."""

    thread: str


@dataclass(frozen=True, slots=True)
class Doing:
    """A line for progress reports."""

    text: str


@dataclass(frozen=True, slots=True)
class WantsInput:
    pass


@dataclass(frozen=True, slots=True)
class Stopped:
    stop: Stop


@dataclass(frozen=True, slots=True)
class Resumed:
    """The job has left this level of the debugger."""

    level: int


@dataclass(frozen=True, slots=True)
class Unwound:
    """An error ended a job that was not to stop in the debugger."""

    stop: Stop


@dataclass(frozen=True, slots=True)
class Ended:
    """The job ended with no result. `released`: an adopted thread went its own way again."""

    how: Literal["aborted", "cancelled", "released"]


@dataclass(frozen=True, slots=True)
class FromPerson:
    """A message from the person's Emacs, or about it. It belongs to no job."""

    kind: str
    fields: Result


Outcome: TypeAlias = Result | BridgeError | Unwound | Ended


@dataclass(frozen=True, slots=True)
class Answered:
    """A command is done, and the job is stopped as before."""

    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Finished:
    outcome: Outcome


JobEvent: TypeAlias = (
    Output
    | Defined
    | PackageChanged
    | Adopted
    | Doing
    | WantsInput
    | Stopped
    | Resumed
    | Answered
    | Finished
    | FromPerson
)
