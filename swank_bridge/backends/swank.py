"""Jobs over SWANK: one request opens a session, and the rest travels on a SWANK channel."""

import contextlib
import itertools
import logging
import os
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import trio

from swank_bridge import wire
from swank_bridge.backends import runtime
from swank_bridge.backends.events import Answered, Finished
from swank_bridge.backends.interface import Identity, Listener, Operation, SwankAddress
from swank_bridge.backends.paths import PathMap
from swank_bridge.errors import BridgeError
from swank_bridge.swank import (
    Connection,
    ConnectionClosed,
    connect_swank,
    read_slime_secret,
    wrap_swank,
)
from swank_bridge.wire import Keyword, Sexp, SwankError, Symbol

log = logging.getLogger(__name__)

_GREETING_SECONDS = 8
_LOADING_SECONDS = 180
_NUDGE_SECONDS = (0.15, 0.5, 1)
_PIECE = 250_000  # An argument or result called `bulk` may outgrow a frame, and goes in pieces.
_BUILT_IN = Keyword("swank-bridge")
_session_numbers = itertools.count(1)


class SwankBackend:
    identity: Identity
    _connection: Connection
    _channel: int

    def __init__(self, nursery: trio.Nursery, listener: Listener) -> None:
        self._nursery = nursery
        self._listener = listener
        self._fault: str | None = None
        self._local = False  # Whether its PID is one of this machine's.
        self._paths = PathMap()
        self._pieces: dict[int, list[str]] = {}
        self._unheeded: set[int] = set()

    @classmethod
    async def connect(
        cls, nursery: trio.Nursery, address: SwankAddress, listener: Listener
    ) -> Self:
        self = cls(nursery, listener)
        ours = _our_secret(address)
        secret = f"agent {ours}" if ours else _users_secret()
        try:
            await self._open(address, secret)
        except BridgeError as error:
            # A server that wants no secret hangs up on one.
            hung_up = isinstance(error.__cause__, ConnectionClosed)
            if ours or secret is None or not hung_up:
                raise
            await self._open(address, None)
        return self

    async def _open(self, address: SwankAddress, secret: str | None) -> None:
        while True:
            try:
                return await self._open_once(address, secret)
            except BridgeError:
                if not (address.opener and await address.opener.recover()):
                    raise

    async def _dial(self, address: SwankAddress, secret: str | None) -> Connection:
        if address.opener:
            stream = await address.opener.open()
            return wrap_swank(self._nursery, stream, secret=secret, on_event=self._hear)
        return await connect_swank(
            self._nursery, address.host, address.port, secret=secret, on_event=self._hear
        )

    async def _open_once(self, address: SwankAddress, secret: str | None) -> None:
        try:
            with trio.fail_after(_GREETING_SECONDS):
                self._connection = await self._dial(address, secret)
        except (OSError, UnicodeError, trio.TooSlowError) as error:
            raise BridgeError(
                "connect-failed",
                f"Nothing accepts connections at {address}. Check the address, or start a "
                "server in that Lisp with (swank:create-server :port PORT :dont-close t).",
            ) from error
        try:
            await self._open_session(address, await self._greet(address))
        except BaseException:
            with trio.CancelScope(shield=True):
                await self._connection.aclose()
            raise

    async def _greet(self, address: SwankAddress) -> bool:
        """Check that this is SWANK. Return whether it has our operations built in."""
        try:
            with trio.fail_after(
                _GREETING_SECONDS + (address.opener.seconds if address.opener else 0)
            ):
                return await self._connection.request((Symbol("swank:ping"), 0)) == _BUILT_IN
        except trio.TooSlowError:
            raise BridgeError(
                "connect-failed",
                f"{address} accepts connections but does not answer as SWANK does. If it is "
                "SWANK, it wants another secret than the one in ~/.slime-secret, or it serves "
                "one client at a time and has one.",
            ) from None
        except SwankError as error:
            raise BridgeError(
                "connect-failed",
                f"{address} does not speak SWANK, or refused our secret: {error}. Check the port.",
            ) from error

    async def _open_session(self, address: SwankAddress, built_in: bool) -> None:
        options = {"number": next(_session_numbers), "borrowed_listener": not _our_secret(address)}
        request: Sexp = (Symbol("swank-bridge:open-session"), *runtime.plist(options))
        self._local, self._paths = bool(address.secret) and not address.remote, address.paths
        try:
            with trio.fail_after(_LOADING_SECONDS):
                reply = await self._connection.request(
                    request if built_in else runtime.opening_request(options)
                )
            session = runtime.fields(reply)
            if "failure" not in session:
                self.identity, self._channel = Identity.model_validate(session), session["channel"]
                return
            cause = session["failure"]
        except trio.TooSlowError:
            cause = f"It took more than {_LOADING_SECONDS} seconds."
        except (SwankError, *_MALFORMED) as error:
            cause = str(error)
        raise BridgeError(
            "connect-failed",
            f"The bridge's runtime did not load into the Lisp at {address}: {cause}",
        )

    def start(
        self,
        key: int,
        operation: Operation,
        *,
        package: str | None,
        current_package: str,
        abort_on_error: bool,
    ) -> None:
        arguments = self._paths.arguments(dict(operation.arguments))
        if isinstance(bulk := arguments.get("bulk"), str) and len(bulk) > _PIECE:
            for start in range(0, len(bulk), _PIECE):
                self._send("piece", key, bulk[start : start + _PIECE])
            del arguments["bulk"]
        fields: dict[str, Sexp] = {
            "operation": operation.name,
            "arguments": runtime.plist(arguments),
            "package": package,
            "current_package": current_package,
            "abort_on_error": abort_on_error or None,
        }
        try:
            self._send("start", key, *runtime.plist(fields))
        except wire.FrameTooLarge as error:
            self._listener(key, Finished(_too_large(error)))

    def command(self, key: int, operation: Operation) -> None:
        try:
            self._send("command", key, operation.name, runtime.plist(operation.arguments))
        except wire.FrameTooLarge as error:
            self._listener(key, Answered(_too_large(error)))

    def send_input(self, key: int, text: str) -> None:
        self._send("input", key, text)

    def interrupt(self, key: int) -> None:
        self._send("interrupt", key)
        self._insist(key)

    def cancel(self, key: int, level: int | None = None) -> None:
        self._send("cancel", key, level)
        self._insist(key)

    def _insist(self, key: int) -> None:
        """Signal a Lisp that asks for that, unless it reacts by itself."""

        async def nudge(pid: int, number: signal.Signals) -> None:
            for pause in _NUDGE_SECONDS:
                await trio.sleep(pause)
                if key in self._unheeded and not self._connection.closed:
                    with contextlib.suppress(OSError):
                        os.kill(pid, number)
            self._unheeded.discard(key)

        if self._local and self.identity.pid and self.identity.signal in ("SIGINT", "SIGUSR2"):
            self._unheeded.add(key)
            self._nursery.start_soon(nudge, self.identity.pid, signal.Signals[self.identity.signal])

    def tell_person(self, kind: str, fields: Mapping[str, Sexp]) -> None:
        self._send("to-person", 0, Keyword(kind), *runtime.plist(fields))

    async def wait_closed(self) -> str:
        reason = await self._connection.wait_closed()
        return self._fault or str(reason)

    async def aclose(self) -> None:
        await self._connection.aclose()

    def _send(self, kind: str, key: int, *arguments: Sexp) -> None:
        with contextlib.suppress(ConnectionClosed):  # `wait_closed` tells the image.
            self._connection.send_to_channel(self._channel, (Keyword(kind), key, *arguments))

    def _hear(self, event: wire.Event) -> None:
        # Code can reach SWANK's own debugger and prompts by calling SWANK. Nobody is at this
        # end of them, so they are declined.
        match event:
            case wire.ChannelSend(channel=key, message=[Keyword(name="piece"), str(piece)]):
                self._pieces.setdefault(key, []).append(piece)
            case wire.ChannelSend(channel=key, message=[Keyword(name=kind), *rest]):
                self._hear_runtime(key, kind, rest)
            case wire.Debug(thread=thread):
                log.warning("SWANK's own debugger opened, and was left: %s", event.message)
                leave = (Symbol("swank:throw-to-toplevel"),)
                self._connection.send((Keyword("emacs-rex"), leave, None, thread, 0))
            case wire.ReadString():
                self._connection.answer_read_string(event, "")
            case wire.YOrNP() | wire.ReadFromMinibuffer():
                self._connection.answer(event, None)
            case wire.Eval() | wire.EdRpc():
                self._connection.refuse_eval(event)
            case wire.Inspect():
                self._connection.dismiss_inspector(event)

    def _hear_runtime(self, key: int, kind: str, rest: list[Sexp]) -> None:
        try:
            events = list(
                runtime.decode(kind, rest if kind == "person" else self._paths.message(rest))
            )
        except _MALFORMED as error:
            log.exception("Unreadable message from the runtime")
            self._fault = f"the Lisp sent a malformed :{kind} message ({error!r})"
            self._nursery.start_soon(self.aclose)
            return
        if kind == "output":
            self._send("acknowledge", key)
        else:
            self._unheeded.discard(key)
        for event in events:
            if isinstance(event, Finished):
                pieces = self._pieces.pop(key, None)
                if pieces and isinstance(event.outcome, dict):
                    event.outcome["bulk"] = "".join(pieces)
            self._listener(key, event)


def _our_secret(address: SwankAddress) -> str | None:
    return address.opener.secret if address.opener else address.secret


def _users_secret() -> str | None:
    """Return the secret that the user keeps for SLIME or, failing that, for SLY."""
    if (secret := read_slime_secret()) is not None:
        return secret
    with contextlib.suppress(OSError):
        content = (Path.home() / ".sly-secret").read_bytes()
        return content.partition(b"\n")[0].decode(errors="replace")
    return None


_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


def _too_large(error: wire.FrameTooLarge) -> BridgeError:
    return BridgeError("limit", f"The request does not fit in a SWANK message: {error}")
