from typing import Annotated, Literal

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.images.link import joinable
from swank_bridge.jobs.job import Job, Request
from swank_bridge.protocol.person import EditorAction, Wait
from swank_bridge.protocol.records import Text
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.reply import Reply

_LOOK_SECONDS = 0.5  # Nothing announces a newly shared image, or a thread in the person's debugger.


class EditorArguments(InImage):
    action: Literal["context", "history", "show", "message", "ask", "wait"]
    file: Annotated[str | None, about("For show", max_length=4_096)] = None
    line: Annotated[int | None, about("For show", ge=1)] = None
    text: Annotated[str | None, about("For message and ask", max_length=4_000)] = None


@tool(runs_code=False)
async def lisp_editor(call: Call, arguments: EditorArguments) -> Reply:
    """Reach the person in Emacs. context: their form at point, region, debugger, compiler notes and
    unsaved files. history: their REPL input and results. show a place, send a message, or ask.
    wait: until they send a request or offer a debugger, or a thread stops."""
    image, action = call.workspace.image(arguments.image), arguments.action
    if action == "wait":
        return await _wait(call, arguments.image)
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


async def _wait(call: Call, name: str | None) -> Reply:
    """The toolbox adds the requests to the reply, as it does to any."""
    workspace, context = call.workspace, call.workspace.context
    with trio.move_on_at(max(call.deadline, trio.current_time() + _LOOK_SECONDS)):
        while True:
            context.news = trio.Event()
            shared = workspace.refresh()
            if not (image := workspace.image(name)).connected:
                await image.status()
            images = list(workspace.images.values())
            await workspace.find_debuggers(call.deadline)
            await workspace.take_requests()
            found = [line for one in images for line in one.pairing.debuggers.take_news()]
            if found or shared or context.requests:
                return Reply("\n".join(found))
            if call.progress:
                await call.progress(trio.current_time() - call.started, "Waiting for the person")
            with trio.move_on_after(_LOOK_SECONDS):
                await context.news.wait()
    there = any(image.pairing.present for image in workspace.images.values())
    absent = " No person's Emacs is attached; they can join with M-x lisply-bridge-start."
    return Reply(f"; nothing came in {call.timeout:g} s. You may wait again.{absent * (not there)}")
