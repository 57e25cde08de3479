from typing import Annotated

from swank_bridge import limits
from swank_bridge.source.definitions import outline
from swank_bridge.source.edits import Action, Edit, edit
from swank_bridge.source.files import SourceFile
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, about, needed, tool
from swank_bridge.toolkit.editing import Change
from swank_bridge.toolkit.reply import Reply


class EditArguments(InImage):
    file: str
    action: Action
    name: Annotated[str | None, about("foo, defun foo, area :around (circle t), or @LINE")] = None
    code: Annotated[str | None, about("", max_length=limits.CODE_CHARACTERS)] = None
    compile: Annotated[bool, about("Default true")] = True


@tool()
async def lisp_edit(call: Call, arguments: EditArguments) -> Reply:
    """Change one top-level form of a project file and compile it into the image. Returns the
    diff and notes."""
    action = arguments.action
    name = "" if action == "append" else needed(arguments.name, "name", action)
    code = "" if action == "delete" else needed(arguments.code, "code", action)

    def make(old: SourceFile) -> Edit:
        done = edit(old.text, old.syntax, arguments.file, action, name, code)
        call.workspace.context.readings.check(old, done, name)
        return done

    return await Change(
        call,
        call.workspace.image(arguments.image),
        arguments.file,
        make,
        compile=arguments.compile,
        may_be_new=action == "append",
        remarks=_remarks,
    ).carry_out()


def _remarks(old: SourceFile, done: Edit) -> list[str]:
    """Name the new forms that a feature expression may have kept out of the image."""
    return [
        f"{form.label} was compiled only if {guard} holds in the image."
        for form in outline(done.text, old.syntax)
        if done.start <= form.node.body < done.end and (guard := form.node.guard or form.top.guard)
    ]
