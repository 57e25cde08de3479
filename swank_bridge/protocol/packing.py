"""JSON data as the packed text that runtime/parts/data.lisp reads and writes.

    t  f  n              true, false, null
    sCOUNT:TEXT          a string          xCOUNT:HEX   an integer of any size
    [ITEMS]  {ITEMS}     an array; an object, as keys and values by turns
    ICOUNT:WORDS         that many 64-bit integers; D for doubles; F for singles, as doubles

A word is its eight bytes, high first, and a zero byte, in base 64.
"""

import base64
import contextlib
import itertools
import json
import math
import re
import struct
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from swank_bridge.errors import BridgeError

_DEPTH = 200
_TOKEN = re.compile(r"([sxIDF])(\d+):|.")
_CONSTANTS = {"t": True, "f": False, "n": None}
_TIDIED_SINGLES = 50_000
_DIGITS_AT_ONCE = 2_000

# Big integers are to be exact, also where they come bare in a request. But this holds for every
# reader in the process, and `int` takes quadratic time: minutes, for one line from any peer.
sys.set_int_max_str_digits(100_000)


def parse_json(text: str, what: str) -> Any:
    # Several times faster on floats, but it refuses lone surrogates and very long integers.
    with contextlib.suppress(ValueError, TypeError):
        return from_json(text, allow_inf_nan=False)
    try:
        return json.loads(text, parse_int=_integer, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise BridgeError("bad-argument", f"{what} is not JSON: {error}.") from None


def write_json(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _integer(digits: str) -> int:
    """Read any number of digits, by halves."""
    if len(digits) <= _DIGITS_AT_ONCE:
        return int(digits)
    if digits.startswith("-"):
        return -_integer(digits[1:])
    low = len(digits) // 2
    scale: int = 10**low
    return _integer(digits[:-low]) * scale + _integer(digits[-low:])


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def pack(value: Any) -> str:
    return "".join(_pack_items([value], 0))


def _run_tag(value: Any) -> str:
    if type(value) is float:
        return "D"
    return "I" if type(value) is int and -(2**63) <= value < 2**63 else ""


def _pack_items(items: Sequence[Any], depth: int) -> Iterator[str]:
    if depth > _DEPTH:
        raise BridgeError("limit", f"The data nests more than {_DEPTH} deep.")
    kinds = set(map(type, items))
    if kinds == {float} or (kinds == {int} and _run_tag(min(items)) and _run_tag(max(items))):
        yield _pack_run(_run_tag(items[0]), items)
        return
    for tag, group in itertools.groupby(items, _run_tag):
        if tag:
            yield _pack_run(tag, list(group))
            continue
        for item in group:
            match item:
                case True | False | None:
                    yield "n" if item is None else "t" if item else "f"
                case str():
                    yield f"s{len(item)}:{item}"
                case int():
                    yield f"x{len(f'{item:x}')}:{item:x}"
                case dict():
                    flat = [part for pair in item.items() for part in pair]
                    yield from ("{", *_pack_items(flat, depth + 1), "}")
                case _:
                    yield from ("[", *_pack_items(item, depth + 1), "]")


def _pack_run(tag: str, numbers: Sequence[Any]) -> str:
    if tag == "D" and not all(map(math.isfinite, numbers)):
        raise BridgeError("bad-argument", "A number is too large for a double float.")
    tight = struct.pack(f">{len(numbers)}{'d' if tag == 'D' else 'q'}", *numbers)
    spaced = bytearray(9 * len(numbers))
    for byte in range(8):
        spaced[byte::9] = tight[byte::8]
    return f"{tag}{len(numbers)}:{base64.b64encode(spaced).decode()}"


def unpack(text: str) -> Any:
    stack: list[list[Any]] = [[]]
    at = 0
    while token := _TOKEN.match(text, at):
        tag, at = token[1] or token[0], token.end()
        if token[1]:
            start, at = at, at + int(token[2]) * (1 if tag in "sx" else 12)
            field = text[start:at]
            stack[-1] += (
                [field] if tag == "s" else [int(field, 16)] if tag == "x" else _run(tag, field)
            )
        elif tag in "[{":
            stack.append([])
        elif tag in "]}":
            items = stack.pop()
            stack[-1].append(items if tag == "]" else _object(items))
        else:
            stack[-1].append(_CONSTANTS[tag])
    return stack[0][0]


def _object(items: list[Any]) -> dict[str, Any]:
    found = dict(zip(items[::2], items[1::2], strict=True))
    if 2 * len(found) < len(items):
        twice = next(key for key, count in Counter(items[::2]).items() if count > 1)
        raise BridgeError("bad-argument", f'Two keys would both be "{twice}" in JSON. Rename one.')
    return found


def _run(tag: str, words: str) -> Sequence[Any]:
    data = bytearray(base64.b64decode(words))
    del data[8::9]
    numbers = struct.unpack(f">{len(data) // 8}{'q' if tag == 'I' else 'd'}", data)
    if tag != "I" and not all(map(math.isfinite, numbers)):
        raise BridgeError("bad-argument", "JSON has no infinity or NaN. Replace them first.")
    return list(map(_tidy, numbers)) if tag == "F" and len(numbers) <= _TIDIED_SINGLES else numbers


def _tidy(single: float) -> float:
    """Return the shortest decimal that is this single float: 0.1 and not 0.10000000149."""
    for digits in (6, 7, 8):
        short = float(f"{single:.{digits}g}")
        if abs(short) < 3.4e38 and struct.unpack("f", struct.pack("f", short))[0] == single:
            return short
    return float(f"{single:.9g}")
