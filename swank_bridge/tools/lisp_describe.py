from typing import Annotated, Literal

from swank_bridge.backends.interface import Operation
from swank_bridge.images.job import Request
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, about, tool
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import plain_text
from swank_bridge.wire import Keyword


class DescribeArguments(InPackage):
    symbol: Annotated[str, about("A name, or part of one", max_length=1_000)]
    kind: Annotated[
        Literal[
            "describe",
            "apropos",
            "complete",
            "package",
            "class",
            "methods",
            "disassemble",
            "foreign",
        ],
        about("Default describe"),
    ] = "describe"


@tool(read_only=True)
async def lisp_describe(call: Call, arguments: DescribeArguments) -> Reply:
    """Ask the image about a name: lambda list and documentation, names that contain or complete
    it, a package's exports, a class's slots, the methods of a generic function or class, or
    whether a C name resolves (foreign)."""
    image = call.workspace.image(arguments.image)
    image.require(Capability.DESCRIBE)
    request = Request(
        Operation("describe/name", {"symbol": arguments.symbol, "kind": Keyword(arguments.kind)}),
        title=f"{arguments.kind} {arguments.symbol}",
        render=plain_text,
        package=arguments.package,
        abort_on_error=True,
        read_only=True,
        unseen=True,
    )
    return await call.run(image, request)
