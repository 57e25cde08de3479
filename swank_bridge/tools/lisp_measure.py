from typing import Annotated, Literal

from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, Names, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields
from swank_bridge.wire import Keyword


class MeasureArguments(InPackage):
    kind: Literal["time", "cpu", "alloc", "trace", "memory"]
    code: str | None = None
    functions: Annotated[Names, about("For trace")] = []  # noqa: RUF012


@tool()
async def lisp_measure(call: Call, arguments: MeasureArguments) -> Reply:
    """Time, profile or trace code, or show memory use. For true speeds, define functions with
    lisp_compile, not lisp_eval."""
    image = call.workspace.image(arguments.image)
    if arguments.kind != "memory" and not arguments.code:
        raise BridgeError("bad-argument", f"The kind {arguments.kind} needs the argument code.")
    if (arguments.kind == "trace") != bool(arguments.functions):
        raise BridgeError("bad-argument", "The kind trace, and no other, needs functions.")
    code, kind = code_fields(image, arguments.code), arguments.kind
    measuring = operations.MEASURE(kind=Keyword(kind), functions=arguments.functions, **code)
    request = Request[Text](
        arguments.code or "memory", package=arguments.package, kind=Activity(kind)
    )
    return await call.run(image, measuring, request)
