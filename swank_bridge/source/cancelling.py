"""Ending long work on a text once nobody waits for it, since a thread cannot be killed."""

from collections.abc import Callable
from contextvars import ContextVar

# Whoever starts the work in a thread sets a function that raises when it is to end.
CHECK: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def checkpoint() -> None:
    CHECK.get()()
