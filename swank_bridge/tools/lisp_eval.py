from typing import Annotated, Literal

from swank_bridge.backends.interface import Operation
from swank_bridge.images.job import Request
from swank_bridge.profile import Transport
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, about, tool
from swank_bridge.tools.lisply_modes import choose_route, eval_by_http
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import code_fields, values_text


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
    image, mode = await choose_route(call, call.workspace.image(arguments.image), arguments.mode)
    request = Request(
        Operation("eval", code_fields(image, arguments.code)),
        title=arguments.code,
        render=values_text,
        package=arguments.package,
        abort_on_error=arguments.on_error == "abort",
    )
    cancel_late = arguments.on_timeout == "cancel"
    if mode is Transport.HTTP:
        return await eval_by_http(call, image, request, cancel_late=cancel_late)
    return await call.run(image, request, cancel_late=cancel_late)
