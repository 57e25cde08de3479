"""From a frame's payload to a typed event."""

import re

from swank_bridge.wire import events
from swank_bridge.wire.errors import ProtocolError, excerpt
from swank_bridge.wire.reader import loads
from swank_bridge.wire.sexp import Keyword, Sexp
from swank_bridge.wire.writer import dumps

# These find a request's number in text that one side or the other could not read.
_RETURN = re.compile(r"\(:return \(:ok .*\) ([0-9]{1,18})\)\s*", re.DOTALL)
_REQUEST = re.compile(r"\(:emacs-rex .* ([0-9]{1,18})\)\s*", re.DOTALL)

_RESTARTABLE = [[Keyword("restartable"), True]]


def parse_event(payload: str) -> events.Event:
    """Return the event in a frame's payload, or raise `ProtocolError` if there is none."""
    try:
        message = loads(payload)
    except ProtocolError as error:
        # SWANK prints whatever a request returns, readable or not. Fail only that request.
        if reply := _RETURN.fullmatch(payload):
            return events.UnreadableReturn(int(reply[1]), str(error))
        raise
    if isinstance(message, list) and message and isinstance(message[0], Keyword):
        name, arguments = message[0].name, message[1:]
        if event := _recognize(name, arguments):
            return event
        # Ignoring a malformed reply would leave its request waiting for ever.
        if name != "return":
            return events.Unknown(name, tuple(arguments))
    raise ProtocolError(f"expected a SWANK event, got {excerpt(payload)}")


def _recognize(name: str, arguments: list[Sexp]) -> events.Event | None:
    """Match a message against each known event, the most frequent first."""
    match name, arguments:
        case "channel-send", [int(channel), message]:
            return events.ChannelSend(channel, message)
        case "return", [[Keyword("ok"), value], int(number)]:
            return events.Return(number, value)
        case "return", [[Keyword("abort"), *reason], int(number)]:
            return events.Abort(number, " ".join(map(_text, reason)))
        case "write-string", [str(text), target, int(thread)]:
            return events.WriteString(text, _optional([target]), thread)
        case "write-string", [str(text), *rest]:
            return events.WriteString(text, _optional(rest))
        case "ping", [int(thread), int(tag)]:
            return events.Ping(thread, tag)
        case "invalid-rpc", [int(number), str(text)]:
            return events.InvalidRpc(number, text)
        case "reader-error", [str(packet), str(text)]:
            request = _REQUEST.fullmatch(packet)
            return events.ReaderError(packet, text, int(request[1]) if request else None)
        case "invalid-channel", [int(channel), str(text)]:
            return events.InvalidChannel(channel, text)

        case "debug", _:
            return _debug(arguments)
        case "debug-activate", [int(thread), int(level), *rest]:
            return events.DebugActivate(thread, level, any(rest))
        case "debug-return", [int(thread), int(level), *rest]:
            return events.DebugReturn(thread, level, any(rest))
        case "debug-condition", [int(thread), str(text)]:
            return events.DebugCondition(thread, text)

        case "read-string", [int(thread), int(tag)]:
            return events.ReadString(thread, tag)
        case "read-aborted", [int(thread), int(tag)]:
            return events.ReadAborted(thread, tag)
        case "y-or-n-p", [int(thread), int(tag), str(question)]:
            return events.YOrNP(thread, tag, question)
        case "read-from-minibuffer", [int(thread), int(tag), str(prompt), str(initial)]:
            return events.ReadFromMinibuffer(thread, tag, prompt, initial)
        case "read-from-minibuffer", [int(thread), int(tag), str(prompt), []]:
            return events.ReadFromMinibuffer(thread, tag, prompt)
        case "eval", [int(thread), int(tag), str(source)]:
            return events.Eval(thread, tag, source)
        case "ed-rpc", [int(thread), int(tag), str(function), *rest]:
            return events.EdRpc(thread, tag, function, tuple(rest))
        case "inspect", [page, int(thread), int(tag)]:
            return events.Inspect(page, thread, tag)
        case "inspect", [page, *_]:
            return events.Inspect(page)

        case "presentation-start", [identity, *rest]:
            return events.PresentationStart(identity, _optional(rest))
        case "presentation-end", [identity, *rest]:
            return events.PresentationEnd(identity, _optional(rest))
        case "write-image", [image, str(text)]:
            return events.WriteImage(image, text)
        case "new-repl-output", []:
            return events.NewReplOutput()
        case "eval-no-wait", [str(source)]:
            return events.EvalNoWait(source)
        case "ed-rpc-no-wait", [str(function), *rest]:
            return events.EdRpcNoWait(function, tuple(rest))
        case "ed", [what]:
            return events.Ed(what)
        case "background-message", [str(text)]:
            return events.BackgroundMessage(text)
        case "new-package", [str(package), str(prompt)]:
            return events.NewPackage(package, prompt)
        case "new-features", [features]:
            return events.NewFeatures(features)
        case "indentation-update", [updates]:
            return events.IndentationUpdate(updates)
        case "test-delay", [int(seconds) | float(seconds)]:
            return events.Delay(seconds)
    return None


def _debug(arguments: list[Sexp]) -> events.Debug | None:
    match arguments:
        case [int(thread), int(level), [text, kind, *extras], [*restarts], [*frames], [*pending]]:
            return events.Debug(
                thread,
                level,
                message=_text(text),
                condition_type=_text(kind).strip().removeprefix("[Condition of type ").rstrip("]"),
                extras=extras[0] if extras else [],
                restarts=tuple(map(_restart, restarts)),
                frames=tuple(map(_stack_frame, frames)),
                pending=tuple(number for number in pending if isinstance(number, int)),
            )
    return None


def _restart(restart: Sexp) -> events.Restart:
    match restart:
        case [name, description, *_]:
            return events.Restart(_text(name), _text(description))
    raise ProtocolError(f"expected a restart, got {excerpt(_text(restart))}")


def _stack_frame(frame: Sexp) -> events.StackFrame:
    match frame:
        case [int(number), description, *rest]:
            return events.StackFrame(number, _text(description), rest == _RESTARTABLE)
    raise ProtocolError(f"expected a stack frame, got {excerpt(_text(frame))}")


def _optional(rest: list[Sexp]) -> Sexp:
    """An optional argument: None whether it was left out or given as nil."""
    return rest[0] if rest and rest[0] != [] else None


def _text(value: Sexp) -> str:
    if isinstance(value, str):
        return value
    try:
        return dumps(value)
    except ValueError as error:
        raise ProtocolError(f"expected text: {error}") from error
