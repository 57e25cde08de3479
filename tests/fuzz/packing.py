"""JSON on its way to a Lisp and back."""

import json

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.packing import pack, parse_json, unpack, write_json
from tests.fuzz.target import Target, as_text, encoded


def check(data):
    text = as_text(data)
    try:
        value = parse_json(text, "json")
        packed = pack(value)
    except BridgeError:
        return
    # Unlike ==, repr tells 1 from 1.0 and true, and 0.0 from -0.0.
    assert repr(value) == repr(json.loads(text))
    assert repr(json.loads(write_json(unpack(packed)))) == repr(value)


PACKING = Target(
    check,
    seeds=encoded(
        [
            '{"a": [1, 2.5, -0.0, true, false, null], "s3:": {"": "λ\\ud83d\\ude42"}}',
            "[9223372036854775807, 9223372036854775808, -9223372036854775809, 1e308, 5e-324]",
            '["\\ud800", [], {}, [[1], [1.0]]]',
        ]
    ),
    words=encoded([*'[]{},:"\\-.e019 ', "1,", "[],", '"a":1,', "1e999", "NaN", "\\u0000", "true,"]),
)
