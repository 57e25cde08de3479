from typing import Annotated

from pydantic import Field

from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Picture
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields

_Pixels = Annotated[int | None, Field(ge=16, le=4_000)]


class ViewArguments(InPackage):
    code: str
    view: Annotated[str | None, about("trimetric, top, front...", max_length=100)] = None
    width: _Pixels = None
    height: _Pixels = None


@tool()
async def lisp_view(call: Call, arguments: ViewArguments) -> Reply:
    """See a picture. code yields a Gendl object, or a PNG or JPEG as a pathname or octets."""
    image = call.workspace.image(arguments.image)
    viewing = operations.VIEW(
        **code_fields(image, arguments.code),
        view=arguments.view,
        width=arguments.width,
        height=arguments.height,
    )
    request = Request[Picture](arguments.code, package=arguments.package, kind=Activity.VIEW)
    return await call.run(image, viewing, request)
