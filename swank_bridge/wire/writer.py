r"""Python values to Lisp text.

sexpdata's writer is not used: it spells a newline `\n`, which Lisp reads as the letter n.
"""

import math

from swank_bridge.surrogates import scrub
from swank_bridge.wire.sexp import Keyword, Sexp, Symbol


def dumps(value: Sexp) -> str:
    """Write `value` for the Lisp reader. Lone surrogates, which UTF-8 lacks, become U+FFFD."""
    return scrub(_write(value))


def _write(value: Sexp) -> str:
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, Keyword):
        return ":" + value.name
    if isinstance(value, (list, tuple)):
        return "(" + " ".join([_write(item) for item in value]) + ")"
    if isinstance(value, Symbol):
        return value.name
    if value is None or isinstance(value, bool):
        return "t" if value else "nil"
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, float):
        return _write_double(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as Lisp")


def _write_double(value: float) -> str:
    if not math.isfinite(value):
        raise ValueError(f"Lisp has no syntax for {value}")
    digits, _, exponent = repr(value).partition("e")
    return f"{digits}d{exponent or 0}"
