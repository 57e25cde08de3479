import base64
import re
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from swank_bridge.images.access import Access
from swank_bridge.jobs.job import Request
from swank_bridge.protocol import operations
from swank_bridge.protocol.person import Activity
from swank_bridge.protocol.records import Drawing, Picture, Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.results import code_fields
from swank_bridge.wire import Keyword, Sexp

_Pixels = Annotated[int | None, Field(ge=16, le=4_000)]
_OR_AS_LIST = BeforeValidator(lambda given: str(given) if isinstance(given, list) else given)
_SHEET = ("top", "trimetric", "front", "right")  # In two rows, this is third-angle projection.


class ViewArguments(InPackage):
    code: str
    view: Annotated[
        str | None,
        about("trimetric, top, front...; several, or sheet", max_length=200),
        _OR_AS_LIST,
    ] = None
    sizes: bool | None = None
    mark: Annotated[str | None, about("A part: (the (legs 0))")] = None
    file: Annotated[str | None, about("Save as .png, .pdf or .dxf")] = None
    width: _Pixels = None
    height: _Pixels = None


@tool()
async def lisp_view(call: Call, arguments: ViewArguments) -> Reply:
    """See a picture. code yields Gendl objects, or a PNG or JPEG as a pathname or octets."""
    image, file = call.workspace.image(arguments.image), arguments.file
    access = call.workspace.access(image)
    target = access.locate_drawing(file) if file else None
    mark = code_fields(image, arguments.mark)
    viewing = operations.VIEW(
        **code_fields(image, arguments.code),
        views=_view_names(arguments.view or ""),
        width=arguments.width,
        height=arguments.height,
        sizes=None if arguments.sizes is None else Keyword("yes" if arguments.sizes else "no"),
        mark=mark.get("code"),
        flaw=f"mark, {mark['doubt']}" if "doubt" in mark else None,
        format=Keyword(target.format) if target else None,
    )
    # The person is shown all that will run, and what will be written.
    title = "\n".join(filter(None, [arguments.code, arguments.mark, file and f"; save as {file}"]))
    request = Request[Drawing](title, package=arguments.package, kind=Activity.VIEW)
    if file and target:
        request = replace(request, risky=target.exists, digest=partial(_save, access, file))
    return await call.run(image, viewing, request)


def _view_names(given: str) -> list[Sexp]:
    words = re.findall(r"""[^\s,;:+"'()\[\]]+""", given.lower().replace("_", "-"))
    names = (name for word in words for name in (_SHEET if word == "sheet" else [word]))
    return list(dict.fromkeys(names))


def _save(access: Access, file: str, drawing: Drawing) -> Text:
    data = base64.b64decode(drawing.export or drawing.base64)
    target = access.save_drawing(file, data)
    text = (
        f"{drawing.text}\nSaved {access.label(target.path)} ({target.format.upper()}, "
        f"{len(data):,} bytes){', replacing the file that was there' * target.exists}."
    )
    if not drawing.base64:
        return Text(text=text)
    return Picture(text=text, media_type=drawing.media_type, base64=drawing.base64)
