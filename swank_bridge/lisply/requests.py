"""Running a request to an image's web server as a job."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from swank_bridge.backends.events import Output
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job, Request
from swank_bridge.lisply.backend import UNSTOPPABLE
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Record
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply

_R = TypeVar("_R", bound=Record)


async def reach(call: Call, image: Image) -> None:
    """Wait until the image is connected: only then is it known which ways lead to it."""
    if not image.connected or image.runner.unreported_loss:
        job = image.runner.submit(operations.STATUS(), Request(internal=True))
        await call.watch(job, on_cancel=lambda: image.runner.cancel(job), patient=True)
        image.runner.cancel(job)
        if isinstance(job.outcome, BridgeError):
            raise job.outcome
        if not image.connected:
            raise BridgeError(
                "timeout",
                f"Image {image.name} is still starting after {call.timeout:g} s, and nothing was "
                f"sent to it. Try again. {image.origin.latest_line()}".strip(),
            )


async def perform(
    call: Call,
    image: Image,
    request: Request[_R],
    work: Callable[[], Awaitable[_R]],
    *,
    cancel_late: bool = False,
) -> Reply:
    """Run `work` as a job of the image, so that a person in it sees it and can hold it back."""

    async def run(job: Job) -> _R:
        try:
            return await work()
        except trio.Cancelled:
            image.runner.apply(job, Output("warnings", UNSTOPPABLE))
            raise

    return await call.follow(image.runner.perform(request, run), cancel_late=cancel_late)
