"""Everything that SWANK and Slynk send, as plain nouns named after the events' keywords."""

from dataclasses import dataclass

from swank_bridge.wire.sexp import Sexp


@dataclass(frozen=True, slots=True)
class Event:
    """The base of all events."""


# Replies


@dataclass(frozen=True, slots=True)
class Return(Event):
    """`:return` with `:ok`: a request's value."""

    id: int
    value: Sexp


@dataclass(frozen=True, slots=True)
class Abort(Event):
    """`:return` with `:abort`: the request was unwound."""

    id: int
    reason: str


@dataclass(frozen=True, slots=True)
class UnreadableReturn(Event):
    """`:return` with a value that cannot be read back, such as `#<PACKAGE ...>`."""

    id: int
    reason: str


@dataclass(frozen=True, slots=True)
class InvalidRpc(Event):
    """The request named a thread that does not exist. No `:return` follows."""

    id: int
    message: str


@dataclass(frozen=True, slots=True)
class ReaderError(Event):
    """The Lisp could not read `packet`. If that was a request, `id` is its number."""

    packet: str
    message: str
    id: int | None = None


# Output and flow control


@dataclass(frozen=True, slots=True)
class Ping(Event):
    """The thread is blocked until it gets `:emacs-pong`."""

    thread: int
    tag: int


@dataclass(frozen=True, slots=True)
class WriteString(Event):
    """Output. If `thread` is set, that thread is blocked until it gets `:write-done`."""

    text: str
    target: Sexp = None
    thread: int | None = None


@dataclass(frozen=True, slots=True)
class WriteImage(Event):
    """A picture for the REPL, with the text that stands for it."""

    image: Sexp
    text: str


@dataclass(frozen=True, slots=True)
class NewReplOutput(Event):
    """What the REPL prints next is a new piece of output."""


@dataclass(frozen=True, slots=True)
class PresentationStart(Event):
    """The output up to the matching `PresentationEnd` is one object's printed form."""

    id: Sexp
    target: Sexp = None


@dataclass(frozen=True, slots=True)
class PresentationEnd(Event):
    """Ends what `PresentationStart` began."""

    id: Sexp
    target: Sexp = None


@dataclass(frozen=True, slots=True)
class ChannelSend(Event):
    """A message on a channel. Its meaning is up to the channel's two ends."""

    channel: int
    message: Sexp


@dataclass(frozen=True, slots=True)
class InvalidChannel(Event):
    """Slynk has no such channel."""

    channel: int
    message: str


# The debugger


@dataclass(frozen=True, slots=True)
class Restart:
    """A way out of the debugger. A `*` before the name marks the one that leaves all levels."""

    name: str
    description: str


@dataclass(frozen=True, slots=True)
class StackFrame:
    """A line of a backtrace. Number 0 is the innermost."""

    number: int
    description: str
    restartable: bool = False


@dataclass(frozen=True, slots=True)
class Debug(Event):
    """A thread is stopped. This may be sent more than once for one thread and level.

    `pending` numbers the requests that the thread is serving, innermost first.
    """

    thread: int
    level: int
    message: str
    condition_type: str
    extras: Sexp
    restarts: tuple[Restart, ...]
    frames: tuple[StackFrame, ...]
    pending: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class DebugActivate(Event):
    """The debugger at this level is ready for requests."""

    thread: int
    level: int
    select: bool = False


@dataclass(frozen=True, slots=True)
class DebugReturn(Event):
    """The thread has left this level."""

    thread: int
    level: int
    stepping: bool = False


@dataclass(frozen=True, slots=True)
class DebugCondition(Event):
    """Something failed inside the debugger itself, or an interrupt found no thread."""

    thread: int
    message: str


# Questions: the thread is blocked until it is answered


@dataclass(frozen=True, slots=True)
class ReadString(Event):
    """The thread wants input."""

    thread: int
    tag: int


@dataclass(frozen=True, slots=True)
class ReadAborted(Event):
    """The `ReadString` with this tag no longer needs an answer."""

    thread: int
    tag: int


@dataclass(frozen=True, slots=True)
class YOrNP(Event):
    """A question to answer with true or false."""

    thread: int
    tag: int
    question: str


@dataclass(frozen=True, slots=True)
class ReadFromMinibuffer(Event):
    """A question to answer with a string, or with nil to decline."""

    thread: int
    tag: int
    prompt: str
    initial: str | None = None


@dataclass(frozen=True, slots=True)
class Eval(Event):
    """The thread wants the value of this Emacs Lisp source."""

    thread: int
    tag: int
    source: str


@dataclass(frozen=True, slots=True)
class EdRpc(Event):
    """The thread wants the value of a call to an Emacs function."""

    thread: int
    tag: int
    function: str
    arguments: tuple[Sexp, ...]


@dataclass(frozen=True, slots=True)
class Inspect(Event):
    """An inspector page to show. If `thread` is set, it waits for the page to be closed."""

    page: Sexp
    thread: int | None = None
    tag: int | None = None


# Notices


@dataclass(frozen=True, slots=True)
class EvalNoWait(Event):
    """Emacs Lisp source to evaluate for its effect."""

    source: str


@dataclass(frozen=True, slots=True)
class EdRpcNoWait(Event):
    """An Emacs function to call for its effect."""

    function: str
    arguments: tuple[Sexp, ...]


@dataclass(frozen=True, slots=True)
class Ed(Event):
    """The Lisp called `ed`: a file or definition to show."""

    what: Sexp


@dataclass(frozen=True, slots=True)
class BackgroundMessage(Event):
    """A line for the echo area."""

    text: str


@dataclass(frozen=True, slots=True)
class NewPackage(Event):
    """The REPL's package has changed."""

    name: str
    prompt: str


@dataclass(frozen=True, slots=True)
class NewFeatures(Event):
    """`*features*` has changed."""

    features: Sexp


@dataclass(frozen=True, slots=True)
class IndentationUpdate(Event):
    """How to indent the macros defined since the last update."""

    updates: Sexp


@dataclass(frozen=True, slots=True)
class Delay(Event):
    """`:test-delay`: SLIME's own tests ask the client to pause."""

    seconds: float


@dataclass(frozen=True, slots=True)
class Unknown(Event):
    """An event with an unknown name, or with a known name and unexpected arguments."""

    name: str
    arguments: tuple[Sexp, ...]
