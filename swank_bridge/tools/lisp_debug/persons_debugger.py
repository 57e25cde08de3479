"""lisp_debug on a debugger that the person is in."""

from dataclasses import replace
from typing import Any

import trio

from swank_bridge.backends.messages import plist
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Record, Shown
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.stops import stop_text


def showing(job: Job) -> tuple[Invocation[Record], Request[Any]]:
    def render(result: Shown) -> str:
        text = stop_text(result.stop, live=True, whole=True)
        return f"; job {job.id} is the person's debugger, which you may read\n{text}"

    return operations.SHOW(), Request(render=render, read_only=True)


async def peek(call: Call, job: Job, inner: Invocation[Record], request: Request[Any]) -> Reply:
    if not request.read_only:
        raise BridgeError(
            "declined",
            f"Job {job.id} is the person's debugger. You may use show, backtrace and frame, "
            "and take_over once they offer it.",
        )
    image = call.image_of(job)
    thread = image.pairing.debuggers.thread_of(job)
    peeking = operations.PEEK(
        thread=thread, operation=inner.operation.name, arguments=plist(inner.arguments)
    )
    look = Request(
        f"read job {job.id}", request.render, abort_on_error=True, read_only=True, unseen=True
    )
    return await call.run(image, replace(peeking, result=inner.result), look)


async def take_over(call: Call, job: Job) -> Reply:
    image, done, failures = call.image_of(job), trio.Event(), list[BridgeError]()

    async def carry_out() -> None:
        try:
            await image.pairing.take_over(job)
        except BridgeError as error:
            failures.append(error)
        done.set()

    # Half of it would strand the thread, so it goes on whatever becomes of this call.
    image.context.nursery.start_soon(carry_out)
    with trio.move_on_at(max(call.deadline, trio.current_time() + 1)):
        await done.wait()
    if failures:
        raise failures[0]
    return await call.follow(job)
