"""Running a request to an image's web server as a job, and putting the response into words."""

import base64
from collections.abc import Awaitable, Callable

import trio

from swank_bridge.backends.events import Output, Result
from swank_bridge.backends.interface import Operation
from swank_bridge.backends.lisply import UNSTOPPABLE, LisplyClient, Refusal, Response
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.job import Job, Request
from swank_bridge.images.lisply import http_client
from swank_bridge.launch.lisply import Service
from swank_bridge.tools.call import Call
from swank_bridge.tools.reply import Reply

PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PICTURE_BYTES = 3_000_000


async def reach(call: Call, image: Image) -> None:
    """Wait until the image is connected: only then is it known which ways lead to it."""
    if not image.connected or image.untold:
        job = image.submit(Request(Operation("status"), internal=True))
        await call.watch(job, on_cancel=lambda: image.cancel(job))
        image.cancel(job)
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
    request: Request,
    work: Callable[[], Awaitable[Result]],
    *,
    cancel_late: bool = False,
) -> Reply:
    """Run `work` as a job of the image, so that a person in it sees it and can hold it back."""

    async def run(job: Job) -> Result:
        try:
            return await work()
        except trio.Cancelled:
            image.apply(job, Output("warnings", UNSTOPPABLE))
            raise

    return await call.follow(image.perform(request, run), cancel_late=cancel_late)


async def ask_server(
    call: Call,
    image: Image,
    title: str,
    ask: Callable[[LisplyClient], Awaitable[Result]],
    *,
    read_only: bool = False,
) -> Reply:
    if why := call.workspace.forbids_requests(image):
        raise BridgeError("unsupported", why)
    await reach(call, image)
    if (client := http_client(image)) is None:
        why = "It needs `swank-bridge lisply`, or a profile with ports.http."
        raise BridgeError(
            "unsupported",
            f"Image {image.name} has no HTTP service that we know of. "
            f"{image.origin.why_no_http if isinstance(image.origin, Service) else why}",
        )
    request = Request(Operation(""), title, lambda result: str(result["text"]), read_only=read_only)
    return await perform(call, image, request, lambda: ask(client))


def body_result(response: Response) -> Result:
    """Return the body as text, as a picture, or in base64."""
    size = f"{len(response.body):,} bytes"
    result: Result
    if not response.is_binary:
        result = {"text": response.text or f"; HTTP {response.status}, with no body"}
    else:
        encoded = base64.b64encode(response.body).decode()
        text = f"; {response.media_type or 'binary data'}, {size}"
        if response.media_type in PICTURE_TYPES and len(response.body) <= PICTURE_BYTES:
            result = {"text": text, "media_type": response.media_type, "base64": encoded}
        else:
            result = {"text": f"{text}, in base64:\n{encoded}"}
    if not response.whole:
        result["text"] += f"\n; the body is longer: only its first {size} were read"
    if response.status >= 400:
        raise Refusal(f"HTTP {response.status} from {response.url}\n{result['text']}")
    return result
