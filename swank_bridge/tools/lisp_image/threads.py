"""The list of an image's threads."""

from collections.abc import Mapping

from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Thread, Threads, ThreadWait
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply, shorten

_SHOWN_NUMBERS = 12


async def threads(call: Call, image: Image) -> Reply:
    def render(result: Threads) -> str:
        numbers = {job.key: job.id for job in call.workspace.jobs if job.image == image.name}
        return _threads_text(result, numbers)

    request = Request("list the threads", render, read_only=True, unseen=True)
    return await call.run(image, operations.THREADS(), request)


def _threads_text(found: Threads, jobs: Mapping[int, int]) -> str:
    names = {
        one.id: f"{one.id}: {shorten(one.name, 60)}"
        + (f" (job={jobs[one.job]})" if one.job and one.job in jobs else "")
        for one in found.threads
    }
    lines = [_deadlock_text(circle) for circle in found.deadlocks]
    in_order = sorted(found.threads, key=lambda one: one.id or 0)
    lines += [_line(one, names[one.id]) for one in in_order if not one.service]
    services: dict[str, list[str]] = {}
    for one in in_order:
        if one.service:
            services.setdefault(one.name, []).append(str(one.id))
    if services:
        listed = (f"{' '.join(ids[:_SHOWN_NUMBERS])}: {name}" for name, ids in services.items())
        lines.append(f"Service threads: {', '.join(listed)}")
    if found.omitted:
        lines.append(f"And {found.omitted:,} more.")
    return "\n".join(lines)


def _deadlock_text(circle: tuple[int, ...]) -> str:
    chain = ", which waits for ".join(map(str, (*circle[1:], circle[0])))
    return (
        f"Deadlock: thread {circle[0]} waits for {chain}. lisp_job interrupt thread={circle[0]} "
        "shows its stack, and its ABORT restart frees its locks."
    )


def _line(thread: Thread, name: str) -> str:
    wait = _wait_text(thread.wait) if thread.wait else ""
    doing = "; ".join(filter(None, (thread.state, wait)))
    where = f"in {thread.frame}" if thread.frame else ""
    if thread.place.file:
        where += f" at {thread.place}"
    return ", ".join(filter(None, (name, doing, where)))


def _wait_text(wait: ThreadWait) -> str:
    limit = " with a timeout" * wait.timed
    if wait.lock is None:
        return f"waits{limit} for thread {wait.thread} to end"
    lock = f'the lock "{shorten(wait.lock, 60)}"' if wait.lock else "a lock with no name"
    if wait.abandoned:
        return f"waits{limit} for {lock} held by a thread that has ended"
    return f"waits{limit} for {lock}" + f" held by thread {wait.thread}" * (wait.thread is not None)
