"""Jobs over SWANK: one request opens a session, and the rest travels on a SWANK channel."""

import logging
from collections.abc import Mapping
from typing import Self

import trio

from swank_bridge import wire
from swank_bridge.backends import messages
from swank_bridge.backends.events import Answered, Finished
from swank_bridge.backends.handshake import Handshake
from swank_bridge.backends.interface import Backend, JobOptions, Listener, SwankAddress
from swank_bridge.errors import BridgeError
from swank_bridge.processes import signal_process
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.person import ToPerson, ToRuntime
from swank_bridge.protocol.records import Record
from swank_bridge.swank import Connection
from swank_bridge.wire import Keyword, Sexp, Symbol

log = logging.getLogger(__name__)

_SIGNAL_SECONDS = (0.15, 0.5, 1)
_PIECE = 250_000  # An argument or result called `bulk` may outgrow a frame, and goes in pieces.


class SwankBackend(Backend):
    def __init__(self, nursery: trio.Nursery, address: SwankAddress, listener: Listener) -> None:
        self._nursery = nursery
        self._listener = listener
        self._handshake = Handshake(nursery, address, self._hear)
        self._fault: str | None = None
        self._local = bool(address.secret) and not address.remote  # Whether its PID is one of ours.
        self.paths = address.paths
        self._pieces: dict[int, list[str]] = {}
        self._unanswered: set[int] = set()

    @classmethod
    async def connect(
        cls, nursery: trio.Nursery, address: SwankAddress, listener: Listener
    ) -> Self:
        self = cls(nursery, address, listener)
        self.identity = await self._handshake.open()
        return self

    @property
    def _connection(self) -> Connection:
        return self._handshake.connection

    def start(self, key: int, invocation: Invocation[Record], options: JobOptions) -> None:
        arguments = invocation.arguments_for(self.paths)
        if isinstance(bulk := arguments.get("bulk"), str) and len(bulk) > _PIECE:
            for start in range(0, len(bulk), _PIECE):
                self._send("piece", key, bulk[start : start + _PIECE])
            del arguments["bulk"]
        fields: dict[str, Sexp] = {
            "operation": invocation.operation.name,
            "arguments": messages.plist(arguments),
            "package": options.package,
            "current_package": options.current_package,
            "abort_on_error": options.abort_on_error or None,
        }
        try:
            self._send("start", key, *messages.plist(fields))
        except wire.FrameTooLarge as error:
            self._listener(key, Finished(_too_large(error)))

    def command(self, key: int, invocation: Invocation[Record]) -> None:
        arguments = messages.plist(invocation.arguments_for(self.paths))
        try:
            self._send("command", key, invocation.operation.name, arguments)
        except wire.FrameTooLarge as error:
            self._listener(key, Answered(_too_large(error)))

    def send_input(self, key: int, text: str) -> None:
        self._send("input", key, text)

    def interrupt(self, key: int) -> None:
        self._send("interrupt", key)
        self._signal_if_needed(key)

    def cancel(self, key: int, level: int | None = None) -> None:
        self._send("cancel", key, level)
        self._signal_if_needed(key)

    def _signal_if_needed(self, key: int) -> None:
        """Signal a Lisp that asks for that, unless it reacts by itself."""

        async def nudge(pid: int, name: str) -> None:
            for pause in _SIGNAL_SECONDS:
                await trio.sleep(pause)
                if key in self._unanswered and not self._connection.closed:
                    signal_process(pid, name)
            self._unanswered.discard(key)

        if self._local and self.identity.pid and self.identity.signal in ("SIGINT", "SIGUSR2"):
            self._unanswered.add(key)
            self._nursery.start_soon(nudge, self.identity.pid, self.identity.signal)

    def tell_person(self, kind: ToPerson | ToRuntime, fields: Mapping[str, Sexp]) -> None:
        self._send("to-person", 0, Keyword(kind.value), *messages.plist(fields))

    async def wait_closed(self) -> str:
        reason = await self._connection.wait_closed()
        return self._fault or str(reason)

    async def aclose(self) -> None:
        await self._connection.aclose()

    def _send(self, kind: str, key: int, *arguments: Sexp) -> None:
        if not self._connection.closed:  # If it is, `wait_closed` tells the image.
            message = (messages.keyword(kind), key, *arguments)
            self._connection.send_to_channel(self.identity.channel, message)

    def _hear(self, event: wire.Event) -> None:
        # Code can reach SWANK's own debugger and prompts by calling SWANK. Nobody is at this
        # end of them, so they are declined.
        match event:
            case wire.ChannelSend(channel=key, message=[Keyword(name=kind), *rest]):
                try:
                    self._hear_runtime(key, kind, rest)
                except messages.MALFORMED as error:
                    log.exception("Unreadable message from the runtime")
                    self._fault = f"the Lisp sent a malformed :{kind} message ({error!r})"
                    self._nursery.start_soon(self.aclose)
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
        if kind == "piece" and len(rest) == 1 and isinstance(rest[0], str):
            self._pieces.setdefault(key, []).append(rest[0])
            return
        events = list(messages.decode(kind, rest, self.paths))
        if kind == "output":
            self._send("acknowledge", key)
        else:
            self._unanswered.discard(key)
        for event in events:
            if isinstance(event, Finished):
                pieces = self._pieces.pop(key, None)
                if pieces and isinstance(event.outcome, dict):
                    event.outcome["bulk"] = "".join(pieces)
            self._listener(key, event)


def _too_large(error: wire.FrameTooLarge) -> BridgeError:
    return BridgeError("limit", f"The request does not fit in a SWANK message: {error}")
