from typing import Annotated, Literal

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.source.definitions import outline
from swank_bridge.source.edits import Edit, edit
from swank_bridge.source.files import SourceFile
from swank_bridge.source.patching import patch
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.editing import Change
from swank_bridge.toolkit.locating import file_with
from swank_bridge.toolkit.reply import Reply
from swank_bridge.toolkit.threads import in_thread
from swank_bridge.tools.lisp_edit.export import export
from swank_bridge.tools.lisp_edit.rename import rename


class EditArguments(InImage):
    action: Literal[
        "replace", "patch", "insert_before", "insert_after", "append", "delete", "rename", "export"
    ]
    file: Annotated[str | None, about("Default: name's")] = None
    name: Annotated[
        str | None, about("foo, defun foo, area :around (circle t), TYPE SLOT, or @LINE")
    ] = None
    code: Annotated[str | None, about("", max_length=limits.CODE_CHARACTERS)] = None
    old: Annotated[str | None, about("", max_length=limits.CODE_CHARACTERS)] = None
    to: Annotated[str | None, about("", max_length=1_000)] = None
    compile: Annotated[bool, about("Default true")] = True


@tool()
async def lisp_edit(call: Call, arguments: EditArguments) -> Reply:
    """Change a top-level form in its file and the image. patch makes the words old into code.
    rename makes name into to in all files."""
    action, image = arguments.action, call.workspace.image(arguments.image)
    access = call.workspace.access(image)
    access.require_writable()
    is_nameless = action == "append" or (action == "patch" and arguments.file)
    name = (arguments.name or "") if is_nameless else needed(arguments.name, "name", action)
    if action == "rename":
        to = needed(arguments.to, "to", action)
        return await rename(call, image, name, to, compile=arguments.compile)
    if action == "export":
        return await export(call, image, name, arguments.file, compile=arguments.compile)
    if action == "patch" and arguments.code is None:
        raise BridgeError("bad-argument", "patch needs code. To remove the words, give a space.")
    code = "" if action == "delete" else needed(arguments.code, "code", action)
    words = needed(arguments.old, "old", action) if action == "patch" else ""
    given = needed(arguments.file, "file", action) if action == "append" else arguments.file
    file = given or await _file_with(call, name, access)

    def make(old: SourceFile) -> Edit:
        if action == "patch":
            return patch(old.text, old.syntax, file, name, words, code)
        done = edit(old.text, old.syntax, file, action, name, code)
        call.workspace.context.readings.check(old, done, name)
        return done

    return await Change(
        call,
        image,
        file,
        make,
        compile=arguments.compile,
        may_be_new=action == "append",
        remarks=_remarks,
    ).carry_out()


async def _file_with(call: Call, name: str, access: Access) -> str:
    with trio.move_on_at(max(call.deadline, call.started + limits.DEFAULT_TIMEOUT_SECONDS / 10)):
        return await in_thread(lambda: file_with(name, access))
    raise BridgeError("timeout", f"There was no time to search the project for {name}. Give file.")


def _remarks(old: SourceFile, done: Edit) -> list[str]:
    """Name the new forms that a feature expression may have kept out of the image."""
    return [
        f"{form.label} was compiled only if {guard} holds in the image."
        for form in outline(done.text, old.syntax)
        if done.start <= form.node.body < done.end and (guard := form.node.guard or form.top.guard)
    ]
