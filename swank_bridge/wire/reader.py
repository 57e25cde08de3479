"""Lisp text to Python values.

sexpdata finds the lists. Strings and atoms are read here, by Common Lisp's rules: sexpdata's own
are nearer to Emacs Lisp's, and would split `|a b|` and `a[0]` and take `inf` for a number.
"""

import functools
import math
import re

import sexpdata

from swank_bridge.wire.errors import ProtocolError, excerpt
from swank_bridge.wire.sexp import KEYWORD_NAME, TOKEN, Keyword, Sexp, Symbol

MAX_DEPTH = 256

_STRING = re.compile(r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"', re.DOTALL)
_INTEGER = re.compile(r"[+-]?[0-9]+\.?")
_FLOAT = re.compile(r"([+-]?(?:[0-9]*\.[0-9]+|[0-9]+\.?))(?:[defls]([+-]?[0-9]+))?")
_QUOTE = Symbol("quote")


def loads(text: str) -> Sexp:
    """Read the one expression in `text`, or raise `ProtocolError`. `nil` is `[]`, `t` is `True`."""
    try:
        forms: list[Sexp] = _Parser(text).parse()
    except (sexpdata.ExpectClosingBracket, sexpdata.ExpectNothing):
        fault = "the parentheses do not balance"
    except sexpdata.ExpectSExp:
        fault = "nothing follows a quote"
    except (ValueError, RecursionError) as error:
        fault = str(error)
    else:
        if len(forms) == 1:
            return forms[0]
        fault = f"expected one expression, found {len(forms)}"
    raise ProtocolError(f"cannot read {excerpt(text)}: {fault}")


class _Parser(sexpdata.Parser):  # type: ignore[misc]
    """Each `parse_` method takes an offset, and returns the offset after it and what it read."""

    def __init__(self, text: str) -> None:
        # The base class's constructor builds patterns that only the replaced methods use,
        # which takes longer than reading a typical message.
        self.string = text
        self.string_to = str
        self.brackets = {"(": ")"}
        self.closing_brackets = ")"
        self.line_comment = ";"
        self._depth = 0
        self._may_quote = "'" in text

    def parse_sexp(self, start: int) -> tuple[int, list[Sexp]]:
        if self._depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        self._depth += 1
        end, items = super().parse_sexp(start)
        self._depth -= 1
        if self._may_quote:
            items = [[_QUOTE, item.x] if type(item) is sexpdata.Quoted else item for item in items]
        return end, items

    def parse_str(self, start: int) -> tuple[int, str]:
        match = _STRING.match(self.string, start)
        if match is None:
            raise ValueError("a string is never closed")
        body = match[1]
        return match.end(), _unescape(body) if "\\" in body else body

    def parse_atom(self, start: int) -> tuple[int, Sexp]:
        match = TOKEN.match(self.string, start)
        if match is None:
            raise ValueError(f"unexpected {self.string[start]!r}")
        token = match[0]
        return match.end(), [] if token in ("nil", "NIL") else _atom(token)


def _unescape(body: str) -> str:
    """Remove escapes: protect each doubled backslash, then delete the remaining backslashes."""
    if "\0" in body:
        return "\\".join([part.replace("\\", "") for part in body.split("\\\\")])
    return body.replace("\\\\", "\0").replace("\\", "").replace("\0", "\\")


@functools.lru_cache(maxsize=1024)
def _atom(token: str) -> Sexp:
    if token in ("t", "T"):
        return True
    if _INTEGER.fullmatch(token):
        return int(token.removesuffix("."))
    if token[0] == ":" and KEYWORD_NAME.fullmatch(token[1:]):
        return Keyword(token[1:])
    if number := _FLOAT.fullmatch(token.lower()):
        value = float(f"{number[1]}e{number[2] or 0}")
        if math.isfinite(value):  # A long float may be too large for a Python float.
            return value
    return Symbol(token)
