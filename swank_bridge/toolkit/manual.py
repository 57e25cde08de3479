"""What is written for the agent: the server's instructions, the guide and each tool's page."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

INSTRUCTIONS = """\
A live Lisp image whose state persists between calls. A person may be working in it too:
[request] in a reply is a task from them, and lisp_editor wait waits for one.
Start with lisp_eval. An error stops in a debugger with its stack intact: fix it there with
lisp_debug, or abort it. Code that outlasts its timeout goes on as a job: see lisp_job.
Ask the image (lisp_describe, lisp_xref, lisp_inspect) rather than guess.
In a project, edit files with any tool, then call lisp_test: it compiles just the forms that
changed, and live data stays. Do not reload files. [drift] in a reply names where the image
differs from the files, so a verdict with it may not hold for them. Before you finish, call
lisp_test with clean=true, which builds the files in a throwaway Lisp.
lisp_image changes numbers what you did, and undo takes it back. Try what undo cannot take back,
such as changing live objects, in a copy: lisp_image copy. After a crash, restart with replay=true.
If a reply says that there is no project, choose it: lisp_image project, with folder.
lisp_edit changes one form by name and compiles it. lisp_probe records calls in a running program.
Shared arguments: image (default: the current one), package (for this call only; in-package
lasts), timeout (seconds, default 30). lisp_help has a short guide."""

_SHARED = {
    "image": "Default: the current image",
    "package": "For this call only",
    "timeout": "Seconds; default 30",
}


@dataclass(frozen=True)
class Description:
    """A tool as clients see it."""

    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False
    # Code can do anything, so a tool that runs some may destroy data and reach the network.
    runs_code: bool = field(default=True, kw_only=True)


def guide() -> str:
    return Path(__file__).with_name("guide.md").read_text(encoding="utf-8")


def tool_page(tool: Description) -> str:
    schema = tool.schema
    lines = [f"## {tool.name}", "", tool.description + " Read-only." * tool.read_only, ""]
    lines += ["| Argument | Value | Notes |", "|---|---|---|"]
    for name, argument in schema["properties"].items():
        required = " (required)" * (name in schema.get("required", ()))
        value = ", ".join(argument.get("enum", [argument["type"]]))
        notes = argument.get("description") or _SHARED.get(name, "")
        lines.append(f"| `{name}`{required} | {value} | {notes} |")
    return "\n".join(lines)
