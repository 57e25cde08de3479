"""Saying what a copy or a checkpoint lacks."""

from collections import Counter
from collections.abc import Sequence

from swank_bridge.store.checkpoints import Checkpoint
from swank_bridge.toolkit.reply import shorten


def _names(some: Sequence[str]) -> str:
    counted = (name + f" x{count}" * (count > 1) for name, count in Counter(some).items())
    return shorten(", ".join(counted), 300)


def left_behind(threads: Sequence[str]) -> str:
    named = f" ({_names(threads)})" * bool(threads)
    return f"threads{named}, timers, sockets and open files"


def freed_locks(locks: Sequence[str]) -> list[str]:
    if not locks:
        return []
    return [f"Locks that were held are free, and their data may be half changed: {_names(locks)}."]


def restored(checkpoint: Checkpoint) -> list[str]:
    return [
        f"It has the data of {checkpoint.describe()}.",
        f"Not restored: {left_behind(checkpoint.threads)}; foreign memory; and what running code "
        "has assigned or changed since then.",
        *freed_locks(checkpoint.locks),
    ]
