"""What every backend offers, and how an image is reached."""

import ipaddress
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import trio

from swank_bridge.backends.events import JobEvent, Record
from swank_bridge.backends.paths import PathMap
from swank_bridge.errors import BridgeError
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


@dataclass(frozen=True)
class HttpAddress:
    """A Lisply backend."""

    host: str
    port: int
    tls: bool = False
    ca_file: str | None = None
    secret: str | None = field(default=None, repr=False)
    secret_header: str = "X-Lisply-Secret"
    prefix: str = "lisply"
    eval_endpoint: str = "lisp-eval"
    ping_endpoint: str = "ping-lisp"
    why_no_swank: str = ""  # For the agent, when it asks for what only SWANK can do.

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def __str__(self) -> str:
        return f"{self.scheme}://{SwankAddress(self.host, self.port)}"


@dataclass(frozen=True)
class Attempt:
    """A SWANK server that may not be there. A probe would use up a one-client listener."""

    address: SwankAddress
    otherwise: Callable[[BridgeError], Awaitable["Endpoint"]]


Endpoint: TypeAlias = SwankAddress | Pipes | HttpAddress | Attempt


class Identity(Record):
    lisp: str
    server: str
    pid: int | None = None
    # A Lisp that cannot read its socket while it computes names a signal that makes it look.
    signal: str | None = None
    life: str  # Differs between two images, even at one address.


@dataclass(frozen=True)
class Operation:
    """Something for the runtime to do. The arguments travel as data."""

    name: str
    arguments: Mapping[str, Sexp] = field(default_factory=dict)


class Backend(Protocol):
    """None of the plain methods waits or fails: what comes of them goes to the listener."""

    @property
    def identity(self) -> Identity: ...

    def start(
        self,
        key: int,
        operation: Operation,
        *,
        package: str | None,
        current_package: str,
        abort_on_error: bool,
    ) -> None:
        """Begin a job, in `package` if that is given, which is then required to exist."""

    def command(self, key: int, operation: Operation) -> None:
        """Have a stopped job run `operation` on top of its stack."""

    def send_input(self, key: int, text: str) -> None:
        """Give a job the input that it waits for. An empty text is the end of the file."""

    def interrupt(self, key: int) -> None:
        """Stop a job in the debugger."""

    def cancel(self, key: int, level: int | None = None) -> None:
        """End a job or, if it is still stopped at `level`, only what it is doing there."""

    def tell_person(self, kind: str, fields: Mapping[str, Sexp]) -> None:
        """Pass a message on to each Emacs that has joined."""

    async def wait_closed(self) -> str:
        """Wait for the connection to end, and say why it did."""

    async def aclose(self) -> None: ...
