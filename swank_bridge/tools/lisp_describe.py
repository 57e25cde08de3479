from typing import Annotated, Literal

from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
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
    request = Request[Text](
        f"{arguments.kind} {arguments.symbol}",
        package=arguments.package,
        abort_on_error=True,
        read_only=True,
        unseen=True,
    )
    describing = operations.DESCRIBE(symbol=arguments.symbol, kind=Keyword(arguments.kind))
    return await call.run(image, describing, request)
