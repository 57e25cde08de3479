from typing import Annotated, Literal

from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.invocation import Invocation
from swank_bridge.protocol.records import Values
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields, values_text


class EvalArguments(InPackage):
    code: Annotated[str, about("One or more forms")]
    on_error: Annotated[Literal["debug", "abort"], about("Default debug")] = "debug"
    on_timeout: Annotated[Literal["continue", "cancel"], about("Default continue")] = "continue"
    mode: Annotated[Literal["swank", "stdio", "http"] | None, about("Rarely needed")] = None


@tool()
async def lisp_eval(call: Call, arguments: EvalArguments) -> Reply:
    """Evaluate code in the live Lisp image; returns output and the last form's values. State
    persists, with * ** *** and in-package. An error stops in a live debugger (lisp_debug).
    Past its timeout the code goes on as a job (lisp_job)."""
    image = call.workspace.image(arguments.image)
    require_own_mode(image, arguments.mode)
    cancel_late = arguments.on_timeout == "cancel"
    return await call.run(image, *evaluation(image, arguments), cancel_late=cancel_late)


def require_own_mode(image: Image, wanted: str | None) -> None:
    if wanted not in (None, own := image.profile.transport):
        raise BridgeError(
            "unsupported",
            f"Image {image.name} is reached by {own}, not {wanted}. "
            "Leave mode out, or start an image from a profile with that transport.",
        )


def evaluation(
    image: Image, arguments: EvalArguments
) -> tuple[Invocation[Values], Request[Values]]:
    request = Request(arguments.code, values_text, arguments.package, arguments.on_error == "abort")
    return operations.EVAL(**code_fields(image, arguments.code)), request
