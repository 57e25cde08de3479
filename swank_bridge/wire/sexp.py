"""The values that travel in SWANK messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from swank_bridge.wire.errors import excerpt

_CONSTITUENT = r"""[^\x00-\x20\x7f()"'`,;|\\]"""
_BETWEEN_BARS = r"\|[^|\\]*(?:\\.[^|\\]*)*\|"

# What Common Lisp's reader takes as one token.
TOKEN = re.compile(rf"(?:{_CONSTITUENT}++|\\.|{_BETWEEN_BARS})+", re.DOTALL)
KEYWORD_NAME = re.compile(rf"(?!.*:){_CONSTITUENT}+")

# A leading # calls a reader macro, and #. evaluates. Only #:name and #\c are mere atoms.
_READER_MACRO = re.compile(r"#(?![:\\])")


@dataclass(frozen=True, slots=True)
class Symbol:
    """One token, spelt as Common Lisp reads it: `cl:+`, `swank::|a b|`, `#:g1`.

    Atoms that have no Python type are kept this way too: characters, ratios, keywords that need
    escapes, and the dot of a dotted list. Anything other than one token raises `ValueError`.
    """

    name: str

    def __post_init__(self) -> None:
        if not TOKEN.fullmatch(self.name) or _READER_MACRO.match(self.name):
            raise ValueError(f"{excerpt(self.name)} is not a Lisp symbol")


@dataclass(frozen=True, slots=True)
class Keyword:
    """A keyword. `name` has no colon, and is folded to lower case."""

    name: str

    def __post_init__(self) -> None:
        if not KEYWORD_NAME.fullmatch(self.name):
            raise ValueError(f"{excerpt(self.name)} is not a keyword's name without its colon")
        object.__setattr__(self, "name", self.name.lower())


# Reading gives lists, never other sequences, and gives [] for nil, never None or False.
Sexp: TypeAlias = str | int | float | Symbol | Keyword | Sequence["Sexp"] | None
