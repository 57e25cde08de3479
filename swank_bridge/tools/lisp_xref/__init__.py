from typing import Annotated, Literal

from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InPackage, about, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_xref.references import references_text
from swank_bridge.tools.lisp_xref.search import Question
from swank_bridge.tools.lisp_xref.uses import uses_text


class XrefArguments(InPackage):
    symbol: Annotated[str, about("name, package:name or (setf name)", max_length=1_000)]
    kind: Annotated[
        Literal[
            "definitions",
            "uses",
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
    """Find where a symbol is defined or used. uses has every mention in the project; the other
    kinds see compiled functions."""
    image, kind = call.workspace.image(arguments.image), arguments.kind

    async def work(job: Job) -> Text:
        access = call.workspace.access(image)
        question = Question(image, access, job, arguments.symbol, arguments.package)
        answer = uses_text(question) if kind == "uses" else references_text(question, kind)
        return Text(text=await answer)

    request = Request[Text](f"{kind} of {arguments.symbol}", read_only=True, unseen=True)
    return await call.follow(image.runner.perform(request, work))
