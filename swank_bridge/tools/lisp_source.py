from typing import Annotated, Literal

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP, Syntax, files, position, syntax_of
from swank_bridge.source.changes import diff_lines
from swank_bridge.source.definitions import find, shortlist
from swank_bridge.source.edits import readable
from swank_bridge.source.indent import new_margins, reindent
from swank_bridge.source.listing import listed, outline_text, tree_text
from swank_bridge.source.outlines import top_forms
from swank_bridge.source.repair import cannot_tell, find_fixes, swallowed_definition
from swank_bridge.source.tree import Node
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import Arguments, about, needed, tool
from swank_bridge.toolkit.locating import file_with
from swank_bridge.toolkit.reply import Reply, plural
from swank_bridge.toolkit.threads import in_thread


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
            answer, shown = _examine(arguments, file.text, file.syntax, label)
            if arguments.action in ("outline", "read"):
                call.workspace.context.readings.note(file, shown)
            return answer
        dialect = image.profile.dialect if image else "common-lisp"
        if dialect not in files.DIALECTS.values():
            raise BridgeError("unsupported", f"lisp_source does not read {dialect}.")
        return _examine(arguments, arguments.code, syntax_of(dialect) or COMMON_LISP, "code")[0]

    with trio.move_on_at(call.deadline):
        return Reply(await in_thread(work))
    raise BridgeError("timeout", "The text is too much to examine at once. Give a part as code.")


def _examine(
    arguments: SourceArguments, text: str, syntax: Syntax, label: str
) -> tuple[str, Node | None]:
    """Return the answer, and the form that it is about, if that is one."""
    if arguments.action == "repair" and (fixes := find_fixes(text, syntax)):
        proposal = listed(diff_lines(text, (fix.replacement for fix in fixes), label))
        return f"By the indentation, this balances it. Nothing was written.\n{proposal}", None
    with readable(text, syntax, label):
        if arguments.action != "read" and not (arguments.action == "parse" and arguments.name):
            return _examine_whole(arguments, text, syntax, label), None
        name = needed(arguments.name, "name", "read")
        node = find(shortlist(text, syntax, name), name, syntax).node
    if arguments.action == "parse":
        return f"{label}\n{tree_text(text, syntax, node.start, node.end)}", node
    line, column = position(text, node.start)
    return f"{label}:{line}:{column}\n" + text[node.start : node.end].replace("\r\n", "\n"), node


def _examine_whole(arguments: SourceArguments, text: str, syntax: Syntax, label: str) -> str:
    if arguments.action == "outline":
        return outline_text(text, syntax) or "; no forms"
    count = plural(sum(1 for _ in top_forms(text, syntax)), "top-level form")
    match arguments.action:
        case "parse":
            return tree_text(text, syntax) or "; no forms"
        case "format" if arguments.code:
            return reindent(text, syntax)
        case "format":
            changes = listed(diff_lines(text, new_margins(text, syntax), label))
            return f"Nothing was written.\n{changes}" if changes else "It is indented already."
    if doubt := cannot_tell(text, syntax):
        return doubt
    if line := swallowed_definition(text, syntax):
        return (
            f"Balanced, with {count}. But the definition at {label}:{line}:1 is inside "
            "the one before it: a ) may be missing above it, and extra below."
        )
    return f"Balanced: {count}."
