"""Reading Lisp text away from the event loop."""

from collections.abc import Callable
from typing import TypeVar

import trio

from swank_bridge.source import cancelling

_T = TypeVar("_T")


async def in_thread(work: Callable[[], _T]) -> _T:
    """If this is cancelled it returns at once, and `work` ends at its next checkpoint."""

    def run() -> _T:
        cancelling.CHECK.set(trio.from_thread.check_cancelled)
        return work()

    return await trio.to_thread.run_sync(run, abandon_on_cancel=True)
