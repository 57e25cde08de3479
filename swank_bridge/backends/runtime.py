"""The runtime's source, and the translation of its messages. No I/O but reading that source."""

import functools
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

from swank_bridge.backends import events
from swank_bridge.backends.events import JobEvent, Outcome, Result, Stop
from swank_bridge.errors import BridgeError
from swank_bridge.folders import RUNTIME
from swank_bridge.wire import Keyword, Sexp, Symbol

# What reading a message of the wrong shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)

# Loaded on connecting, in this order.
CORE = (
    "host",
    "platform",
    "platform-stack",
    "session",
    "private",
    "streams",
    "printing",
    "names",
    "locations",
    "frames",
    "pairing",
    "definitions",
    "evaluate",
    "debugger",
    "workers",
    "solo",
    "background",
    "closing",
    "dispatch",
)


def _read(name: str) -> str:
    return (RUNTIME / f"{name}.lisp").read_text(encoding="utf-8")


@functools.cache
def _sources() -> tuple[str, list[str], list[tuple[str, str]]]:
    core = [_read(name) for name in CORE]
    # These are compiled only when an operation that bears their name is first asked for.
    names = sorted(path.stem for path in RUNTIME.glob("parts/*.lisp"))
    parts = [(name, _read(f"parts/{name}")) for name in names]
    digest = hashlib.sha256(repr((core, parts)).encode()).hexdigest()
    return f"SWANK-BRIDGE-{digest[:8].upper()}", core, parts


def _cl(name: str, *arguments: Sexp) -> Sexp:
    return (Symbol(f"cl:{name}"), *arguments)


def opening_request(options: Mapping[str, Sexp]) -> Sexp:
    """Return the request that opens a session, once loader.lisp has installed the runtime.

    The loader is not run for nothing. It would make a package and delete it, and that breaks
    SWANK's search of all packages for macros, which our greeting has just set off.
    """
    name, core, parts = _sources()
    package = _cl("make-package", _cl("gensym", "SWANK-BRIDGE-"), Keyword("use"), _cl("list", "CL"))
    loader = _cl("eval", _cl("read-from-string", _read("loader")))
    call = _cl("apply", loader, _cl("quote", (name, core, parts, *plist(options))))
    load = _cl("let", [(Symbol("cl:*package*"), package)], call)
    installed = _cl("and", _cl("find-package", name), _cl("not", _cl("find-package", "SLYNK")))
    reopen = _cl("funcall", _cl("find-symbol", "OPEN-SESSION", name), *plist(options))
    return _cl("with-standard-io-syntax", _cl("if", installed, reopen, load))


def plist(fields: Mapping[str, Sexp]) -> list[Sexp]:
    """Write fields as a property list, leaving out those that are None."""
    return [
        item
        for name, value in fields.items()
        if value is not None
        for item in (_keyword(name), value)
    ]


@functools.cache
def _keyword(name: str) -> Keyword:
    return Keyword(name.replace("_", "-"))


def fields(items: Any) -> Result:
    """Read a property list, and those inside it, leaving out the fields that are NIL."""
    return {
        key.name.replace("-", "_"): _value(value)
        for key, value in zip(items[::2], items[1::2], strict=True)
        if value != []
    }


def _value(value: Any) -> Any:
    if isinstance(value, Keyword):
        return value.name
    if not isinstance(value, list):
        return value
    if value and isinstance(value[0], Keyword):
        return fields(value)
    return [_value(item) for item in value]


_TEXTS = (*events.STREAMS, "text", "label", "code", "package", "name", "thread", "message")
_TYPES: dict[str, type] = {**dict.fromkeys(_TEXTS, str), "level": int, "result": dict}


def decode(kind: str, items: Any) -> Iterator[JobEvent]:
    """Yield the output that rides on a message, then what the message itself says."""
    if kind == "person":
        yield events.FromPerson(items[0].name, fields(items[1:]))
        return
    message = fields(items)
    for name, value in message.items():
        if not isinstance(value, _TYPES.get(name, object)) or (name == "level" and value is True):
            raise TypeError(f":{name} cannot be of type {type(value).__name__}")
    for stream in events.STREAMS:
        if stream in message:
            yield events.Output(stream, message[stream])
    match kind:
        case "done":
            yield events.Finished(_outcome(message))
        case "answer":
            yield events.Answered(_outcome(message))
        case "stopped":
            yield events.Stopped(Stop.model_validate(message["stop"]))
        case "resumed":
            yield events.Resumed(message["level"])
        case "doing":
            yield events.Doing(message["text"])
        case "input":
            yield events.WantsInput()
        case "defined":
            yield events.Defined(message["label"], message["code"], message["package"])
        case "package":
            yield events.PackageChanged(message["name"])
        case "adopted":
            yield events.Adopted(message.get("thread", "?"))


def _outcome(message: Result) -> Outcome:
    if "code" in message:
        return BridgeError(message["code"], message["message"])
    if "unwound" in message:
        return events.Unwound(Stop.model_validate(message["unwound"]))
    if "ended" in message:
        if message["ended"] not in ("aborted", "cancelled", "released"):
            raise ValueError("a job cannot end so")
        return events.Ended(message["ended"])
    result: Result = message.get("result", {})
    return result
