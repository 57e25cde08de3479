"""Faults that odd input brought out in reading JSON. The large inputs need linear time."""

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.packing import pack, parse_json, unpack, write_json


def test_data_may_have_an_integer_of_any_size():
    text = "[-1" + "0" * 60_000 + "7" * 60_000 + "]"
    assert write_json(unpack(pack(parse_json(text, "json")))) == text


def test_a_key_that_comes_twice_among_many():
    pairs = "".join(f"s6:{key:06}n" for key in [*range(100_000), 99_999])
    with pytest.raises(BridgeError, match='"099999"'):
        unpack(f"{{{pairs}}}")
