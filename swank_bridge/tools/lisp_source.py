from typing import Annotated, Literal

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, Syntax, files, position, syntax_of
from swank_bridge.source.definitions import Definition, find
from swank_bridge.source.edits import diff, readable_forms
from swank_bridge.source.indent import reindent
from swank_bridge.source.listing import tree_text
from swank_bridge.source.repair import apply_fixes, cannot_tell, find_fixes, swallowed_definition
from swank_bridge.source.slots import with_slots
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import Arguments, about, needed, tool
from swank_bridge.toolkit.locating import file_with
from swank_bridge.toolkit.reply import Reply, plural


class SourceArguments(Arguments):
    action: Literal["check", "repair", "format", "outline", "read", "parse"]
    code: Annotated[str | None, about("", max_length=limits.CODE_CHARACTERS)] = None
    file: str | None = None
    name: Annotated[str | None, about("As in lisp_edit; needs no file")] = None


@tool(read_only=True)
async def lisp_source(call: Call, arguments: SourceArguments) -> Reply:
    """Examine code or a file; nothing is evaluated or written. check finds the line of a missing
    or extra paren, repair gives a diff, format indents, read shows one definition."""
    by_name = arguments.name and arguments.action in ("read", "parse")
    if (arguments.code and arguments.file) or not (arguments.code or arguments.file or by_name):
        raise BridgeError("bad-argument", "Give either code or file. For read, a name is enough.")
    image = call.workspace.current
    access = call.workspace.access(image)

    def work() -> str:
        if not arguments.code:
            label = arguments.file or file_with(arguments.name or "", access)
            file = access.read(label)
            answer = _examine(arguments, file.text, file.syntax, label)
            if arguments.action in ("outline", "read"):
                name = arguments.name if arguments.action == "read" else None
                call.workspace.context.readings.note(file, name)
            return answer
        dialect = image.profile.dialect if image else "common-lisp"
        if dialect not in files.DIALECTS.values():
            raise BridgeError("unsupported", f"lisp_source does not read {dialect}.")
        return _examine(arguments, arguments.code, syntax_of(dialect) or COMMON_LISP, "code")

    with trio.move_on_at(call.deadline):
        return Reply(await trio.to_thread.run_sync(work, abandon_on_cancel=True))
    raise BridgeError("timeout", "The text is too much to examine at once. Give a part as code.")


def _examine(arguments: SourceArguments, text: str, syntax: Syntax, name: str) -> str:
    if arguments.action == "repair" and (fixes := find_fixes(text, syntax)):
        proposal = diff(text, apply_fixes(text, fixes), name)
        return f"By the indentation, this balances it. Nothing was written.\n{proposal}"
    forms = readable_forms(text, syntax, name)
    match arguments.action:
        case "check" | "repair" if doubt := cannot_tell(text, syntax):
            return doubt
        case "check" | "repair":
            count = plural(sum(form.node is form.top for form in forms), "top-level form")
            if line := swallowed_definition(text, syntax):
                return (
                    f"Balanced, with {count}. But the definition at {name}:{line}:1 is inside "
                    "the one before it: a ) may be missing above it, and extra below."
                )
            return f"Balanced: {count}."
        case "format":
            indented = reindent(text, syntax)
            if arguments.code:
                return indented
            changes = diff(text, indented, name)
            return f"Nothing was written.\n{changes}" if changes else "It is indented already."
        case "outline":
            return "\n".join(map(_entry, with_slots(forms, syntax))) or "; no forms"
        case "parse" if not arguments.name:
            return tree_text(text, syntax) or "; no forms"
    node = find(forms, needed(arguments.name, "name", "read"), syntax).node
    if arguments.action == "parse":
        return f"{name}\n{tree_text(text, syntax, node.start, node.end)}"
    line, column = position(text, node.start)
    return f"{name}:{line}:{column}\n" + text[node.start : node.end].replace("\r\n", "\n")


def _entry(form: Definition) -> str:
    indentation = "  " * (form.node is not form.top)
    remarks = f"{form.section} {form.node.guard}".strip()
    return f"{form.line}: {indentation}{form.label}    {remarks}".rstrip()
