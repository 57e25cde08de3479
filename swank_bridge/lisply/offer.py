"""What an agent is told that it can do, given the ways that lead to each Lisp."""

from collections.abc import Collection
from dataclasses import replace

from swank_bridge.profile import Capability as Can
from swank_bridge.profile import Transport
from swank_bridge.toolkit.declaration import Tool

INSTRUCTIONS = """\
This server speaks Lisply. lisp_eval goes by HTTP unless told otherwise, and HTTP has no debugger,
sync or undo. What follows holds only if the Lisp serves SWANK too: see lisp_eval's description."""

# A tool can only refuse unless some image has one of these.
_NEEDS = {
    "lisp_debug": {Can.DEBUGGER},
    "lisp_inspect": {Can.INSPECTOR},
    "lisp_xref": {Can.DEFINITIONS, Can.CALLERS, Can.XREF},
    "lisp_describe": {Can.DESCRIBE},
    "lisp_macroexpand": {Can.MACROEXPAND},
    "lisp_editor": {Can.PAIRING},
    "lisp_compile": {Can.COMPILE},
    "lisp_system": {Can.SYSTEMS, Can.COMPILE},
    "lisp_test": {Can.TESTS},
    "lisp_probe": {Can.PROBES},
    "lisp_measure": {Can.MEASURE},
    "lisp_data": {Can.DATA},
    "lisp_tool": {Can.DATA},
    "lisp_view": {Can.VIEW},
}

_MODES = {
    Transport.HTTP: "http (default) gives Result: and Stdout:, or Error: with no debugger. It may "
    "run only the first form, cannot be stopped, and its definitions are not recorded for undo.",
    Transport.SWANK: "swank runs every form, records definitions, and an error stops in a live "
    "debugger (lisp_debug).",
    Transport.STDIO: "stdio types at the container's REPL, which has a debugger of its own.",
}


def is_of_use(tool: Tool, capabilities: Collection[Can]) -> bool:
    return tool.name not in _NEEDS or not _NEEDS[tool.name].isdisjoint(capabilities)


def describe_eval(
    tool: Tool, modes: Collection[Transport], *, is_certain: bool, has_others: bool
) -> Tool:
    """Return lisp_eval as it is with these modes. Before connecting, they are only likely."""
    sentences = ["Evaluate code in the live Lisp; state persists."]
    sentences += [f"Mode {text}" for mode, text in _MODES.items() if mode in modes]
    if Transport.SWANK not in modes:
        sentences.append("This backend has no SWANK connection, which most other Lisp tools need.")
    elif not is_certain:
        sentences.append("A mode that this Lisp does not serve falls back to another.")
    if has_others:
        sentences.append("An image that is not a Lisply backend has only its own mode.")
    sentences.append("Past its timeout the code goes on as a job (lisp_job).")
    on_error = "debug chooses mode swank" if Transport.SWANK in modes else "No effect by http"
    notes = {"code": "A form; wrap several in progn", "on_error": on_error, "mode": "Default http"}
    properties = {
        name: field | {"description": notes[name]} if name in notes else field
        for name, field in tool.schema["properties"].items()
    }
    schema = tool.schema | {"properties": properties}
    return replace(tool, description=" ".join(sentences), schema=schema)
