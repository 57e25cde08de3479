"""What can happen to a job, whatever the backend."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.person import FromPerson
from swank_bridge.protocol.records import Record, Stop

# A property list from the Lisp, which has not been checked against the protocol yet.
Fields: TypeAlias = dict[str, Any]

Stream: TypeAlias = Literal["stdout", "stderr", "warnings"]
STREAMS: tuple[Stream, ...] = ("stdout", "stderr", "warnings")


class JobEvent:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Output(JobEvent):
    stream: Stream
    text: str


@dataclass(frozen=True, slots=True)
class Defined(JobEvent):
    """A top-level form that is worth replaying has been evaluated."""

    label: str
    code: str
    package: str
    how: str = ""  # These three are as in a journal's `Entry`.
    undo: str | None = None
    replaced: str = ""


@dataclass(frozen=True, slots=True)
class PackageChanged(JobEvent):
    name: str


@dataclass(frozen=True, slots=True)
class Adopted(JobEvent):
    """A thread that we did not start has met an error, and is a job from here on."""

    thread: str


@dataclass(frozen=True, slots=True)
class Doing(JobEvent):
    """A line for progress reports."""

    text: str


@dataclass(frozen=True, slots=True)
class Remark(JobEvent):
    """A line for the end of the job's next reply, such as one about drift."""

    text: str


@dataclass(frozen=True, slots=True)
class WantsInput(JobEvent):
    pass


@dataclass(frozen=True, slots=True)
class Stopped(JobEvent):
    stop: Stop


@dataclass(frozen=True, slots=True)
class Resumed(JobEvent):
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
class Told(JobEvent):
    """A message from the person's Emacs, or about it. It belongs to no job."""

    kind: FromPerson
    fields: Fields


Outcome: TypeAlias = Record | BridgeError | Unwound | Ended


@dataclass(frozen=True, slots=True)
class Answered(JobEvent):
    """A command is done, and the job is stopped as before."""

    outcome: Outcome | Fields


@dataclass(frozen=True, slots=True)
class Finished(JobEvent):
    outcome: Outcome | Fields
