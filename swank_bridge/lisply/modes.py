"""The three modes of lisp_eval, on a Lisp that can be reached in more than one way."""

from dataclasses import replace
from functools import partial

from swank_bridge.images.image import Image
from swank_bridge.lisply.client import Evaluated
from swank_bridge.lisply.origins import Origins
from swank_bridge.lisply.requests import perform, reach
from swank_bridge.profile import Transport
from swank_bridge.protocol.records import Values
from swank_bridge.source import split_forms, syntax_of
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_eval import EvalArguments, evaluation, require_own_mode


async def evaluate_in_mode(origins: Origins, call: Call, arguments: EvalArguments) -> Reply:
    image = call.workspace.image(arguments.image)
    origin, mode = origins.of(image), Transport(arguments.mode or image.profile.transport)
    if origin or mode is Transport.HTTP:
        await reach(call, image)
    if origin:
        image, mode = origin.route(call.workspace, image, arguments.mode)
    elif mode is not Transport.HTTP or not origins.client_of(image):
        require_own_mode(image, arguments.mode)
    invocation, request = evaluation(image, arguments)
    cancel_late = arguments.on_timeout == "cancel"
    if mode is not Transport.HTTP:
        return await call.run(image, invocation, request, cancel_late=cancel_late)
    if "doubt" not in invocation.arguments and _has_several_forms(image, arguments.code):
        call.workspace.context.note(
            "Lisply backends may evaluate only the first form. Wrap several in progn."
        )
    request = replace(request, render=_lisply_text)
    if origin and origin.why_no_swank:  # Its connection is the HTTP one.
        return await call.run(image, invocation, request, cancel_late=cancel_late)
    client = origins.client_of(image)
    assert client is not None
    evaluate = partial(client.evaluate, arguments.code, arguments.package)
    return await perform(call, image, request, evaluate, cancel_late=cancel_late)


def _has_several_forms(image: Image, code: str) -> bool:
    syntax = syntax_of(image.profile.dialect)
    try:
        return syntax is not None and len(split_forms(code, syntax)) > 1
    except ValueError:
        return False


def _lisply_text(result: Values) -> str:
    assert isinstance(result, Evaluated)
    return f"Result: {result.values[0].text}, Stdout: {result.stdout}"
