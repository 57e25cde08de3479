"""`swank-bridge hook`: check the Lisp file that a client's own Edit or Write has just written.

It runs after every such call. So it starts no Lisp and imports only the standard library and
our reader, which also lets the plugin run it with no packages installed.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.source.files import DIALECTS, SourceFile, decode
from swank_bridge.source.foreign import mask
from swank_bridge.source.repair import cannot_tell, diagnose, swallowed_definition

_MAX_BYTES = 1_000_000  # The agent waits for us, and more would take seconds.
_BEGINS_AS_LISP = re.compile(r"\s*(?:[(;]|#[|+.!-])")


def run(arguments: argparse.Namespace) -> int:
    path = _written_path(sys.stdin.buffer.read())
    if path and (file := _lisp_file(path)) and (finding := _finding(file)):
        output = {"hookEventName": "PostToolUse", "additionalContext": finding}
        print(json.dumps({"hookSpecificOutput": output}))
    return 0


def _written_path(data: bytes) -> Path | None:
    try:
        event = json.loads(data)
        name = event["tool_input"].get("file_path")
        return Path(event.get("cwd", ""), name) if name else None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BridgeError(
            "bad-argument",
            "Standard input must hold a PostToolUse event, such as "
            '{"tool_input": {"file_path": "a.lisp"}}.',
        ) from None


def _lisp_file(path: Path) -> SourceFile | None:
    """Return the file, unless it is not Lisp or cannot be checked at once."""
    if (suffix := path.suffix.lower()) not in DIALECTS:
        return None
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return None
        file = decode(path, path.read_bytes())
    except (OSError, BridgeError):
        return None
    is_opencl = suffix == ".cl" and not _BEGINS_AS_LISP.match(file.text)
    return None if is_opencl else file


def _finding(file: SourceFile) -> str | None:
    text, syntax, name = file.text, file.syntax, str(file.path)
    if problem := diagnose(text, syntax, name):
        return f"The file is written, but Lisp cannot read it.\n{problem}"
    if doubts := mask(text, syntax).doubts:
        suspect = any(doubt.suspect for doubt in doubts)
        return f"{name}: {cannot_tell(text, syntax)}" if suspect else None
    if line := swallowed_definition(text, syntax):
        return f"{name}:{line}:1: this definition is inside the one before it. Is a ) misplaced?"
    return None
