from typing import Annotated, Literal

from swank_bridge.backends.interface import Operation
from swank_bridge.errors import BridgeError
from swank_bridge.images.job import Request
from swank_bridge.profile import Capability
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InPackage, Names, about, tool
from swank_bridge.tools.reply import Reply
from swank_bridge.tools.results import code_fields, plain_text
from swank_bridge.wire import Keyword, Sexp


class MeasureArguments(InPackage):
    kind: Literal["time", "cpu", "alloc", "trace", "memory"]
    code: str | None = None
    functions: Annotated[Names, about("For trace")] = []  # noqa: RUF012


@tool()
async def lisp_measure(call: Call, arguments: MeasureArguments) -> Reply:
    """Time code, profile its CPU use or allocation, trace functions while it runs, or show memory
    use. For true speeds, define functions with lisp_compile: lisp_eval compiles for debugging."""
    image = call.workspace.image(arguments.image)
    image.require(Capability.MEASURE)
    if arguments.kind != "memory" and not arguments.code:
        raise BridgeError("bad-argument", f"The kind {arguments.kind} needs the argument code.")
    if (arguments.kind == "trace") != bool(arguments.functions):
        raise BridgeError("bad-argument", "The kind trace, and no other, needs functions.")
    fields: dict[str, Sexp] = {"kind": Keyword(arguments.kind), "functions": arguments.functions}
    request = Request(
        Operation("measure/code", {**fields, **code_fields(image, arguments.code)}),
        arguments.code or "memory",
        plain_text,
        arguments.package,
        kind=arguments.kind,
    )
    return await call.run(image, request)
