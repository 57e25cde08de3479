"""Remembering what came of the last few texts, since one call asks about each several times."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

_P = ParamSpec("_P")
_Result = TypeVar("_Result")

_SHORT = 2_000  # A shorter text is quick to read again.
_LONG = 200_000  # Of longer ones only the last is remembered, to bound the memory.


def _no_results(text: str) -> dict[Hashable, Any]:
    return {}


_results_for = lru_cache(6)(_no_results)
_results_for_long = lru_cache(1)(_no_results)


def remembered(
    read: Callable[Concatenate[str, _P], _Result],
) -> Callable[Concatenate[str, _P], _Result]:
    """Callers share the result, so it must not be changed."""

    @wraps(read)
    def recall(text: str, /, *more: _P.args, **named: _P.kwargs) -> _Result:
        if len(text) < _SHORT:
            return read(text, *more, **named)
        results = (_results_for if len(text) < _LONG else _results_for_long)(text)
        if (key := (read, *more, *named.items())) not in results:
            results[key] = read(text, *more, **named)
        return cast(_Result, results[key])

    return recall
