from typing import Annotated, Literal

from swank_bridge.backends.interface import Operation
from swank_bridge.images.job import Request
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, about, tool
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import code_fields, plain_text
from swank_bridge.wire import Keyword


class MacroexpandArguments(InPackage):
    code: Annotated[str, about("One form")]
    depth: Annotated[
        Literal["once", "full", "all"], about("Default once; all expands subforms too")
    ] = "once"


@tool()
async def lisp_macroexpand(call: Call, arguments: MacroexpandArguments) -> Reply:
    """Show what a macro form expands to, without evaluating the expansion."""
    image = call.workspace.image(arguments.image)
    image.require(Capability.MACROEXPAND)
    fields = {**code_fields(image, arguments.code), "depth": Keyword(arguments.depth)}
    request = Request(
        Operation("describe/macroexpand", fields),
        title=arguments.code,
        kind="macroexpand",
        render=plain_text,
        package=arguments.package,
    )
    return await call.run(image, request)
