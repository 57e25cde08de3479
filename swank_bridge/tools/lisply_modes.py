"""The three modes of lisp_eval, on a Lisp that can be reached in more than one way."""

from dataclasses import replace

from swank_bridge.backends.events import Result
from swank_bridge.backends.lisply import LisplyBackend
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.job import Request
from swank_bridge.images.lisply import http_client, repl_image
from swank_bridge.launch.lisply import Service
from swank_bridge.profile import Transport
from swank_bridge.source import split_forms, syntax_of
from swank_bridge.tools.call import Call
from swank_bridge.tools.lisply_requests import perform, reach
from swank_bridge.tools.reply import Reply


async def choose_route(call: Call, image: Image, wanted: str | None) -> tuple[Image, Transport]:
    """Return the image and the way to it. Any other way than the one wanted is announced."""
    if not isinstance(service := image.origin, Service):
        return image, await _only_route(call, image, wanted)
    await reach(call, image)
    obstacles = {
        Transport.HTTP: "" if service.client else service.why_no_http,
        Transport.SWANK: _why_no_swank(image),
        Transport.STDIO: _why_no_repl(image, service),
    }
    first = Transport(wanted or Transport.HTTP)
    mode = next(way for way in (first, *obstacles) if not obstacles[way])
    if mode is not first and (wanted or not image.used):
        call.workspace.commons.note(f"Mode {first} fell back to {mode}. {obstacles[first]}")
    if mode is Transport.STDIO and service.plan.repl:
        return repl_image(call.workspace, service, service.plan.repl), mode
    return image, mode


async def _only_route(call: Call, image: Image, wanted: str | None) -> Transport:
    own = image.profile.transport
    if wanted in (None, own):
        return own
    if wanted == Transport.HTTP:
        await reach(call, image)
        if http_client(image):
            return Transport.HTTP
    raise BridgeError(
        "unsupported",
        f"Image {image.name} is reached by {own}, not {wanted}. "
        "Leave mode out, or start an image from a profile with that transport.",
    )


def _why_no_swank(image: Image) -> str:
    if isinstance(backend := image.link.backend, LisplyBackend):
        return f"SWANK is not connected. {backend.client.address.why_no_swank}"
    return ""


def _why_no_repl(image: Image, service: Service) -> str:
    if service.plan.repl is None:
        return "--no-use-stdio bans it."
    if not (service.container and service.container.started):
        return "Only a container that this bridge started has a REPL that it can reach."
    if image.pairing.mode != "free":
        return "The person is holding your work back, and would not see the REPL."
    return ""


async def eval_by_http(call: Call, image: Image, request: Request, *, cancel_late: bool) -> Reply:
    code = request.title
    if "doubt" not in request.operation.arguments and _has_several_forms(image, code):
        call.workspace.commons.note(
            "Lisply backends may evaluate only the first form. Wrap several in progn."
        )
    request = replace(request, render=_lisply_text)
    if not image.connected or isinstance(image.link.backend, LisplyBackend):
        return await call.run(image, request, cancel_late=cancel_late)
    client = http_client(image)
    assert client is not None
    return await perform(
        call,
        image,
        request,
        lambda: client.evaluate(code, request.package),
        cancel_late=cancel_late,
    )


def _has_several_forms(image: Image, code: str) -> bool:
    syntax = syntax_of(image.profile.dialect)
    try:
        return syntax is not None and len(split_forms(code, syntax)) > 1
    except ValueError:
        return False


def _lisply_text(result: Result) -> str:
    return f"Result: {result['values'][0]['text']}, Stdout: {result['stdout']}"
