from typing import Annotated, Literal

from swank_bridge.errors import BridgeError
from swank_bridge.images import moving
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.reply import Reply
from swank_bridge.tools.lisp_image.changes import changes
from swank_bridge.tools.lisp_image.copying import copy
from swank_bridge.tools.lisp_image.lifecycle import bring_up, line, restart, stop
from swank_bridge.tools.lisp_image.saved import checkpoint, forget_checkpoint, listing, restore
from swank_bridge.tools.lisp_image.threads import threads
from swank_bridge.tools.lisp_image.undo import forget, undo


class ImageArguments(InImage):
    action: Literal[
        "list",
        "start",
        "attach",
        "use",
        "restart",
        "stop",
        "changes",
        "undo",
        "forget",
        "threads",
        "copy",
        "checkpoint",
        "restore",
        "project",
    ]
    name: Annotated[str | None, about("The image; default: the current one")] = None
    profile: Annotated[str | None, about("For start and attach")] = None
    address: Annotated[str | None, about("HOST:PORT, for attach; default: the shared image")] = None
    sandbox: Annotated[bool, about("Start it confined")] = False
    replay: Annotated[bool, about("On restart, evaluate your definitions again")] = False
    change: Annotated[str | None, about("For undo, forget: a number, or all; default: newest")] = (
        None
    )
    label: Annotated[str | None, about("A checkpoint, or a journal to replay")] = None
    folder: Annotated[str | None, about("For project: work there", max_length=4_096)] = None


@tool()
async def lisp_image(call: Call, arguments: ImageArguments) -> Reply:
    """Manage Lisp images. start and attach add one and make it current; use switches. changes
    numbers your changes, undo takes one back; restart with replay brings them back after a crash.
    copy makes image `name`, with the live data, to try things in; checkpoint saves it for restore.
    An attached image is only ever left, never stopped."""
    workspace, name = call.workspace, arguments.name or arguments.image
    if arguments.sandbox and (
        arguments.action == "attach"
        or (arguments.action == "restart" and not workspace.image(name).origin.confined)
    ):
        raise BridgeError("bad-argument", "Only start can confine an image. Nothing was done.")
    match arguments.action:
        case "list":
            lines = [line(workspace, image) for image in workspace.images.values()]
            lines = lines or ["; no image yet: the first call starts one"]
            return Reply("\n".join(lines + listing(workspace)))
        case "start":
            image = workspace.launch(name, arguments.profile, sandbox=arguments.sandbox)
            return await bring_up(call, image)
        case "attach":
            return await bring_up(
                call, workspace.attach(name, arguments.profile, arguments.address)
            )
        case "use":
            workspace.current = workspace.image(needed(name, "name", "use"))
            return Reply(line(workspace, workspace.current))
        case "restart":
            return await restart(call, workspace.image(name), arguments.replay, arguments.label)
        case "stop":
            return Reply(await stop(workspace, workspace.image(name)))
        case "copy":
            return await copy(call, workspace.image(arguments.image), arguments.name)
        case "checkpoint":
            return await checkpoint(call, workspace.image(name), arguments.label)
        case "restore":
            if arguments.name and arguments.name.lower() not in workspace.images:
                return await restore(call, workspace.image(arguments.image), name, arguments.label)
            return await restore(call, workspace.image(name), None, arguments.label)
        case "changes":
            return Reply(await changes(call, workspace.image(name)))
        case "undo":
            return await undo(call, workspace.image(name), arguments.change)
        case "forget" if arguments.label and not arguments.change:
            return Reply(forget_checkpoint(workspace, workspace.image(name), arguments.label))
        case "forget":
            return Reply(forget(workspace.image(name), arguments.change))
        case "project" if arguments.folder:
            left = await moving.move(workspace, moving.check_folder(workspace, arguments.folder))
            return Reply(moving.describe(workspace, left))
        case "project":
            return Reply(moving.describe(workspace, []))
        case "threads":
            return await threads(call, workspace.image(name))
