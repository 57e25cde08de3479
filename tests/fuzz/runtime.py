"""Messages that are good SWANK, and may be anything but what the runtime sends."""

import dataclasses
import functools

from pydantic import ConfigDict, TypeAdapter

from swank_bridge import wire
from swank_bridge.backends import messages
from swank_bridge.backends.events import Answered, Finished
from swank_bridge.errors import BridgeError
from swank_bridge.protocol.paths import PathMap
from tests.fuzz.target import Target, as_text, encoded

_PATHS = PathMap((("/here", "/there"),))


@functools.cache
def _adapter(annotation):
    return TypeAdapter(annotation, config=ConfigDict(strict=True))


def _assert_well_typed(value):
    if isinstance(value, Finished | Answered):
        _assert_well_typed(value.outcome)
    elif isinstance(value, BridgeError):
        assert isinstance(value.code, str) and isinstance(value.message, str), value
    elif not dataclasses.is_dataclass(value):
        assert isinstance(value, dict), value
    else:
        for field in dataclasses.fields(value):
            if field.name != "stop":  # It is a Record, which checks itself.
                _adapter(field.type).validate_python(getattr(value, field.name))


def check(data):
    """A message is refused in a way that the backend expects, or its events are what they claim."""
    try:
        message = wire.loads(f"({as_text(data)})")
    except wire.ProtocolError:
        return
    match message:
        case [wire.Keyword(kind), *rest]:
            try:
                events = list(messages.decode(kind, rest, _PATHS))
            except messages.MALFORMED:
                return
            for event in events:
                _assert_well_typed(event)


_STOP = '(:level 1 :type "E" :frames ((:number 0 :call "f" :place (:file "/there/a" :line 1))))'
_FIELDS = "stdout stderr warnings result code message ended unwound stop level text name thread"

RUNTIME = Target(
    check,
    seeds=encoded(
        [
            ':done :result (:values ((:text "3"))) :stdout "a"',
            ':done :code "syntax" :message "m"',
            ":done :ended :aborted",
            f":answer :unwound {_STOP}",
            f":stopped :stop {_STOP}",
            ":resumed :level 1",
            ':doing :text "t"',
            ':output :stderr "e"',
            ':defined :label "l" :code "c" :package "p"',
            ':package :name "p"',
            ':adopted :thread "t"',
            ":person :approve :id 1",
            ":person",
        ]
    ),
    words=encoded(
        [" 1 ", " -1 ", ' "s" ', " nil ", " t ", " a ", " 1.5 ", " (1) ", " (:a 1) ", "(", ")"]
        + [f" :{name} {value}" for name in _FIELDS.split() for value in ("", "1 ")]
    ),
)
