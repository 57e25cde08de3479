from typing import Annotated, Literal

from swank_bridge.errors import BridgeError
from swank_bridge.images.link import joinable
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol.person import EditorAction, Wait
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.reply import Reply


class EditorArguments(InImage):
    action: Literal["context", "history", "show", "message", "ask"]
    file: Annotated[str | None, about("For show", max_length=4_096)] = None
    line: Annotated[int | None, about("For show", ge=1)] = None
    text: Annotated[str | None, about("For message and ask", max_length=4_000)] = None


@tool()
async def lisp_editor(call: Call, arguments: EditorArguments) -> Reply:
    """Reach the person who shares the image in Emacs. context: their buffer, form at point,
    region and unsaved files. history: their recent REPL input and results. Or show them a place,
    send a message, or ask a question and wait for the answer."""
    image, action = call.workspace.image(arguments.image), arguments.action
    if action == "show":
        needed(arguments.file, "file", action)
    if action in ("message", "ask"):
        needed(arguments.text or None, "text", action)

    async def work(_job: Job) -> Text:
        if not image.connected:
            await image.status()  # Only a connection tells who is there.
        if image.identity and not joinable(image.profile, image.identity):
            raise BridgeError(
                "no-person", f"SLIME cannot join an image of profile {image.profile.name}."
            )
        return await image.pairing.ask(
            EditorAction(action), file=arguments.file, line=arguments.line, text=arguments.text
        )

    title = f"{action} {arguments.text or arguments.file or ''}".strip()
    request = Request[Text](title, read_only=True, unseen=True)
    job = image.runner.perform(request, work)
    job.wait_on(Wait.ANSWER if action == "ask" else Wait.EMACS)
    return await call.follow(job)
