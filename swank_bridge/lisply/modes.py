"""The three modes of lisp_eval, on a Lisp that can be reached in more than one way."""

import re
from dataclasses import replace
from functools import partial
from itertools import pairwise

from swank_bridge.images.image import Image
from swank_bridge.lisply.client import Evaluated
from swank_bridge.lisply.origins import HttpOrigin, Origins
from swank_bridge.lisply.requests import perform, reach
from swank_bridge.profile import Transport
from swank_bridge.protocol.records import Values
from swank_bridge.source import split_forms, syntax_of
from swank_bridge.source.tree import words
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_eval import EvalArguments, evaluation, require_own_mode

# An operator's name, less its package, that suggests a definition. Only the Lisp could be sure.
_DEFINER = re.compile(
    r"(cl-)?def(?!ault|er|ined).*|(quick)?load(-file|-library|-system)?|require|fset|f?makunbound"
    r"|fdefinition|symbol-function|macro-function",
    re.IGNORECASE,
)


async def evaluate_in_mode(origins: Origins, call: Call, arguments: EvalArguments) -> Reply:
    image = call.workspace.image(arguments.image)
    origin, mode = origins.of(image), Transport(arguments.mode or image.profile.transport)
    if origin or mode is Transport.HTTP:
        await reach(call, image)
    if origin:
        image, mode = origin.route(call.workspace, image, _wanted(call, image, origin, arguments))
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
    has_swank = not (origin and origin.why_no_swank)
    if _may_define(image, arguments.code):
        call.workspace.context.note(
            "Definitions made by HTTP do not reach the ledger or the journal, so lisp_image "
            "changes, undo and replay will not have them."
            + f" mode={Transport.SWANK if origin else image.profile.transport} records them."
            * has_swank
        )
    request = replace(request, render=_lisply_text)
    if not has_swank:  # Its connection is the HTTP one.
        return await call.run(image, invocation, request, cancel_late=cancel_late)
    client = origins.client_of(image)
    assert client is not None
    advice = origin.way_to_debugger() if origin else "HTTP has no debugger. Leave mode out for one."
    evaluate = partial(client.evaluate, arguments.code, arguments.package, advice)
    return await perform(call, image, request, evaluate, cancel_late=cancel_late)


def _wanted(call: Call, image: Image, origin: HttpOrigin, arguments: EvalArguments) -> str | None:
    """Return the mode to try. To ask for the debugger is to ask for SWANK, if that is there."""
    asks = arguments.on_error == "debug" and "on_error" in arguments.model_fields_set
    if not asks or arguments.mode == "stdio" or Transport.SWANK not in origin.modes(image):
        return arguments.mode
    if arguments.mode == "http":
        call.workspace.context.note("on_error=debug chose mode swank: HTTP has no debugger.")
    return Transport.SWANK


def _may_define(image: Image, code: str) -> bool:
    if (syntax := syntax_of(image.profile.dialect)) is None:
        return False
    return any(
        before == "(" and _DEFINER.fullmatch(word.rpartition(":")[2])
        for before, word in pairwise(words(code, syntax))
    )


def _has_several_forms(image: Image, code: str) -> bool:
    syntax = syntax_of(image.profile.dialect)
    try:
        return syntax is not None and len(split_forms(code, syntax)) > 1
    except ValueError:
        return False


def _lisply_text(result: Values) -> str:
    assert isinstance(result, Evaluated)
    return f"Result: {result.values[0].text}, Stdout: {result.stdout}"
