from typing import Annotated, Literal

from swank_bridge.errors import BridgeError
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Inspection
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields
from swank_bridge.wire import Keyword


class InspectArguments(InPackage):
    code: Annotated[str | None, about("Its value is inspected")] = None
    handle: Annotated[str | None, about("From an earlier reply")] = None
    part: Annotated[str | None, about("Number or label of a part to go into")] = None
    view: Annotated[
        Literal["parts", "tree", "why"], about("tree: nested parts. why: explains a Gendl slot")
    ] = "parts"
    page: Annotated[int, about("From 1", ge=0)] = 1
    job: Annotated[int | None, about("A stopped job; alone, its condition")] = None
    frame: Annotated[int | None, about("Its frame; without code, the locals", ge=0)] = None


@tool()
async def lisp_inspect(call: Call, arguments: InspectArguments) -> Reply:
    """Look inside an object: slots, elements, entries. Give code or a handle, and part to walk
    deeper. With job, it looks inside a stopped job."""
    if arguments.code and arguments.handle:
        raise BridgeError("bad-argument", "Give code or handle, not both.")
    image = call.workspace.image(arguments.image)
    inspecting = operations.INSPECT(
        **code_fields(image, arguments.code),
        handle=arguments.handle,
        part=arguments.part,
        page=max(arguments.page, 1),
        frame=arguments.frame,
        view=None if arguments.view == "parts" else Keyword(arguments.view),
    )
    named = arguments.code or arguments.handle
    request = Request[Inspection](
        named or "the stopped job",
        lambda found: _inspection_text(found, arguments.view),
        arguments.package,
        read_only=not (arguments.code or arguments.part),  # A part may be computed on demand.
        kind=Activity.INSPECT,
    )
    if named and arguments.job is None and arguments.frame is None:
        return await call.run(image, inspecting, request)
    try:
        job = call.workspace.jobs.find_stopped(arguments.job, arguments.image and image.name)
    except BridgeError:
        if arguments.job is None and arguments.frame is None:
            raise BridgeError("bad-argument", "Give code, a handle or a stopped job.") from None
        raise
    return await call.command(job, inspecting, request)


def _inspection_text(found: Inspection, view: str) -> str:
    lines = [f"[inspect handle={found.handle}] {found.printed}", found.summary]
    if found.view != view:
        lines.insert(1, f"This image's server is too old for view={view}. These are the parts.")
    for part in found.parts:
        value = f"<{part.state}>" if part.value is None else part.value
        lines.append(f"  {part.number}: {part.label}{' = ' if part.label else ''}{value}")
    if found.pages > 1:
        lines.append(f"Page {found.page:,} of {found.pages:,}.")
    return "\n".join(lines)
