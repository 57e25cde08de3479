from typing import Annotated, Literal

from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields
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
    code = code_fields(image, arguments.code)
    request = Request[Text](arguments.code, package=arguments.package, kind=Activity.MACROEXPAND)
    return await call.run(
        image, operations.MACROEXPAND(**code, depth=Keyword(arguments.depth)), request
    )
