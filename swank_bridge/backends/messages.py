"""The translation of the runtime's messages. No I/O."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from swank_bridge.backends import events
from swank_bridge.backends.events import Fields, JobEvent, Outcome
from swank_bridge.errors import BridgeError
from swank_bridge.protocol.paths import PathMap
from swank_bridge.protocol.person import FromPerson
from swank_bridge.protocol.records import Stop
from swank_bridge.wire import Keyword, Sexp

# What reading a message of the wrong shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def plist(fields: Mapping[str, Sexp]) -> list[Sexp]:
    """Write fields as a property list, leaving out those that are None."""
    return [
        item
        for name, value in fields.items()
        if value is not None
        for item in (keyword(name), value)
    ]


@functools.cache
def keyword(name: str) -> Keyword:
    """Return the keyword for a name of our own. Checking it anew would slow every message."""
    return Keyword(name.replace("_", "-"))


def fields(items: Any) -> Fields:
    """Read a property list, and those inside it, leaving out the fields that are NIL."""
    return {
        key.name.replace("-", "_"): _value(value)
        for key, value in zip(items[::2], items[1::2], strict=True)
        if value != []
    }


def _value(value: Any) -> Any:
    if not isinstance(value, list):
        return value.name if isinstance(value, Keyword) else value
    if value and isinstance(value[0], Keyword):
        return fields(value)
    return [_value(item) for item in value]


_DEFINED = ("label", "code", "package", "how", "undo", "replaced")
_TEXTS = (*events.STREAMS, *_DEFINED, "text", "name", "thread", "message")
_TYPES: dict[str, type] = {**dict.fromkeys(_TEXTS, str), "level": int, "result": dict}


def decode(kind: str, items: Any, paths: PathMap) -> Iterator[JobEvent]:
    """Yield the output that rides on a message, then what the message itself says."""
    if kind == "person":
        if items[0].name in list(FromPerson):  # A newer Emacs may have more to say.
            yield events.Told(FromPerson(items[0].name), fields(items[1:]))
        return
    message = fields(items)
    for name, value in message.items():
        if not isinstance(value, _TYPES.get(name, object)) or (name == "level" and value is True):
            raise TypeError(f":{name} cannot be of type {type(value).__name__}")
    if "warnings" in message:
        message["warnings"] = paths.in_prose(message["warnings"])
    for stream in events.STREAMS:
        if stream in message:
            yield events.Output(stream, message[stream])
    match kind:
        case "done":
            yield events.Finished(_outcome(message, paths))
        case "answer":
            yield events.Answered(_outcome(message, paths))
        case "stopped":
            yield events.Stopped(Stop.model_validate(message["stop"], context=paths))
        case "resumed":
            yield events.Resumed(message["level"])
        case "doing":
            yield events.Doing(message["text"])
        case "note" | "drift":
            yield events.Remark(f"[{kind}] {paths.in_prose(message['text'])}")
        case "input":
            yield events.WantsInput()
        case "defined":
            yield events.Defined(**{name: message[name] for name in _DEFINED if name in message})
        case "package":
            yield events.PackageChanged(message["name"])
        case "adopted":
            yield events.Adopted(message.get("thread", "?"))


def _outcome(message: Fields, paths: PathMap) -> Outcome | Fields:
    if "code" in message:
        return BridgeError(message["code"], message["message"])
    if "unwound" in message:
        return events.Unwound(Stop.model_validate(message["unwound"], context=paths))
    if "ended" in message:
        if message["ended"] not in ("aborted", "cancelled", "released"):
            raise ValueError("a job cannot end so")
        return events.Ended(message["ended"])
    result: Fields = message.get("result", {})
    return result
