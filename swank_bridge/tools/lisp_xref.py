from functools import partial
from typing import Annotated, Literal

from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.records import Reference, References
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply, shorten
from swank_bridge.wire import Keyword


class XrefArguments(InPackage):
    symbol: Annotated[str, about("name, package:name or (setf name)", max_length=1_000)]
    kind: Annotated[
        Literal[
            "definitions",
            "callers",
            "callees",
            "references",
            "binds",
            "sets",
            "macroexpands",
            "specializes",
        ],
        about("Default definitions"),
    ] = "definitions"


@tool(read_only=True)
async def lisp_xref(call: Call, arguments: XrefArguments) -> Reply:
    """Find where a symbol is defined or used in the loaded code, as file:line:column with the
    source line. references, binds and sets are for special variables."""
    image = call.workspace.image(arguments.image)
    finding = operations.XREF(symbol=arguments.symbol, kind=Keyword(arguments.kind))
    request = Request(
        title=f"{arguments.kind} of {arguments.symbol}",
        render=partial(_references_text, arguments.kind),
        package=arguments.package,
        abort_on_error=True,
        read_only=True,
        unseen=True,
    )
    return await call.run(image, finding, request)


def _references_text(kind: str, found: References) -> str:
    # One place may be listed several times: once for each time that a macro copied the call.
    # Several definitions, though, can come from one form.
    unique = {
        one.place if one.place.line and kind != "definitions" else one: one
        for one in reversed(found.references)
    }
    ordered = sorted(unique.values(), key=_reading_order)
    lines = [f"{found.name} {kind}: {len(ordered) or 'none in the loaded code'}"]
    for one in ordered:
        lines.append(f"{one.place if one.place.file else '(no source file)'} {one.name}")
        if one.place.source:
            lines.append(f"    {shorten(one.place.source, 160)}")
    if found.omitted:
        lines.append(f"... and {found.omitted:,} more, which were not looked up")
    return "\n".join(lines)


def _reading_order(reference: Reference) -> tuple[bool, str, int, int, str]:
    place = reference.place
    return not place.file, place.file or "", place.line or 0, place.column or 0, reference.name
