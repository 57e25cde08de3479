"""Ending long work on a text once nobody waits for it, since a thread cannot be killed."""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar

# Whoever starts the work in a thread sets a function that raises when it is to end.
CHECK: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)
_STRETCH = 100_000
_OVERLAP = 1_000


def checkpoint() -> None:
    CHECK.get()()


def scan(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Search for a short pattern in stretches, since no other thread runs during a search.

    A match may come twice.
    """
    for start in range(0, len(text), _STRETCH):
        checkpoint()
        yield from pattern.finditer(text, start, start + _STRETCH + _OVERLAP)
