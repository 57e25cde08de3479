from typing import Annotated

from pydantic import Field

from swank_bridge.backends.interface import Operation
from swank_bridge.images.job import Request
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, about, tool
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import code_fields, plain_text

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
    image.require(Capability.VIEW)
    fields = {
        **code_fields(image, arguments.code),
        "view": arguments.view,
        "width": arguments.width,
        "height": arguments.height,
    }
    request = Request(
        Operation("view/picture", fields),
        title=arguments.code,
        render=plain_text,
        package=arguments.package,
        kind="view",
    )
    return await call.run(image, request)
