"""What every backend offers, and how an image is reached."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

import trio

from swank_bridge.backends.events import JobEvent
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.paths import SAME_PATHS, PathMap
from swank_bridge.protocol.person import ToPerson, ToRuntime
from swank_bridge.protocol.records import Identity, Record
from swank_bridge.wire import Sexp

LOOPBACK = ("127.0.0.1", "localhost")  # The hosts by which a listener of ours is reached.

# Called with a job's key and what happened to it. A job that the Lisp began has a negative key.
Listener: TypeAlias = Callable[[int, JobEvent], None]


class Opener(Protocol):
    """The way to a listener that this machine's network does not lead to."""

    secret: str | None  # Not the address's, which would be listed for others to connect to.
    seconds: float  # How much longer than a direct connection it may take.

    async def open(self) -> trio.abc.Stream: ...

    async def recover(self) -> bool:
        """After a failure, say whether to try again, or raise an error that tells its cause."""


@dataclass(frozen=True)
class SwankAddress:
    host: str
    port: int
    # Of a listener of ours. Without one the listener is SWANK's own, and wants ~/.slime-secret.
    secret: str | None = field(default=None, repr=False)
    paths: PathMap = field(default_factory=PathMap)
    remote: bool = False  # Whether its PID means nothing here, although the listener is ours.
    opener: Opener | None = None
    folder: str | None = None  # Where a Lisp that we could not start in the project should go.

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Pipes:
    """The standard streams of a REPL, wherever it runs. Whoever opened them closes them."""

    send: trio.abc.SendStream
    receive: trio.abc.ReceiveStream  # Its error output too.
    interrupt: Callable[[], None]  # Does what Ctrl-C would, without waiting.
    # Returns when the Lisp has ended. A child of it may hold the pipes open for longer.
    wait_ended: Callable[[], Awaitable[object]] = trio.sleep_forever
    pid: int | None = None


class JobOptions(NamedTuple):
    current_package: str
    package: str | None = None  # For this job only. Unlike the current one, it must exist.
    abort_on_error: bool = False


class Backend(Protocol):
    """None of the plain methods waits or fails: what comes of them goes to the listener."""

    identity: Identity
    paths: PathMap = SAME_PATHS

    def start(self, key: int, invocation: Invocation[Record], options: JobOptions) -> None:
        """Begin a job."""

    def command(self, key: int, invocation: Invocation[Record]) -> None:
        """Have a stopped job run `invocation` on top of its stack."""

    def send_input(self, key: int, text: str) -> None:
        """Give a job the input that it waits for. An empty text is the end of the file."""

    def interrupt(self, key: int) -> None:
        """Stop a job in the debugger."""

    def cancel(self, key: int, level: int | None = None) -> None:
        """End a job or, if it is still stopped at `level`, only what it is doing there."""

    def tell_person(self, kind: ToPerson | ToRuntime, fields: Mapping[str, Sexp]) -> None:
        """Pass a message on to each Emacs that has joined. By default nobody can join."""
        return

    async def wait_closed(self) -> str:
        """Wait for the connection to end, and say why it did."""

    async def aclose(self) -> None: ...
