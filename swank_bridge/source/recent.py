"""Remembering what came of the last few texts, since one edit asks about each several times."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

from swank_bridge.source.tokens import Syntax

_Result = TypeVar("_Result")

_TEXTS = 4
# A shorter text is quick to read again, and a longer one's tree would hold too much memory.
_LENGTHS = range(2_000, 200_000)


def remembered(read: Callable[[str, Syntax], _Result]) -> Callable[[str, Syntax], _Result]:
    """Callers share the result, so it must not be changed."""
    cached = lru_cache(_TEXTS)(read)

    @wraps(read)
    def recall(text: str, syntax: Syntax) -> _Result:
        return (cached if len(text) in _LENGTHS else read)(text, syntax)

    return recall
