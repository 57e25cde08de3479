"""lisp_debug on a debugger that the person is in."""

import contextlib

import trio

from swank_bridge.backends.events import Result, Stop
from swank_bridge.backends.interface import Operation
from swank_bridge.backends.runtime import plist
from swank_bridge.errors import BridgeError
from swank_bridge.images.job import Job, Request
from swank_bridge.tools.call import Call
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.stops import stop_text


async def look_for_debuggers(call: Call) -> None:
    """Refresh the jobs that stand for the person's debuggers. A busy image is not waited for."""
    with trio.move_on_at(min(call.deadline, trio.current_time() + 2)):
        for image in list(call.workspace.images.values()):
            with contextlib.suppress(BridgeError):
                await image.company.find_debuggers()


def show_request(job: Job) -> Request:
    def render(result: Result) -> str:
        text = stop_text(Stop.model_validate(result["stop"]), live=True, whole=True)
        return f"; job {job.id} is the person's debugger, which you may read\n{text}"

    return Request(Operation("show"), render=render, read_only=True)


async def peek(call: Call, job: Job, request: Request) -> Reply:
    if not request.read_only:
        raise BridgeError(
            "declined",
            f"Job {job.id} is the person's debugger. You may use show, backtrace and frame, "
            "and take_over once they offer it.",
        )
    inner = request.operation
    fields = {
        **job.request.operation.arguments,
        "operation": inner.name,
        "arguments": plist(inner.arguments),
    }
    look = Request(
        Operation("sldb/peek", fields),
        f"read job {job.id}",
        request.render,
        abort_on_error=True,
        read_only=True,
        unseen=True,
    )
    return await call.run(call.image_of(job), look)


async def take_over(call: Call, job: Job) -> Reply:
    image, done, failures = call.image_of(job), trio.Event(), list[BridgeError]()

    async def carry_out() -> None:
        try:
            await image.company.take_over(job)
        except BridgeError as error:
            failures.append(error)
        done.set()

    # Half of it would strand the thread, so it goes on whatever becomes of this call.
    image.commons.nursery.start_soon(carry_out)
    with trio.move_on_at(max(call.deadline, trio.current_time() + 1)):
        await done.wait()
    if failures:
        raise failures[0]
    return await call.follow(job)
