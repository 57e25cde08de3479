"""Telling from its output that a Lisp has fallen into its own debugger as it starts."""

import re

# The prompts of SBCL, its low-level debugger, ECL, CCL, CLISP and ABCL.
_PROMPT = re.compile(
    r"^(?:\d+(?:\[\d+)?\]+|ldb>|[\w-]*>>+|\d+ >|Break \d+ .*\[\d+\]>|\[\d+\] [\w-]+\(\d+\):)\Z",
    re.MULTILINE,
)

STUCK = "fell into the Lisp's own debugger as it started. Mend its init file, core or command."


def in_debugger(output: str) -> bool:
    return bool(_PROMPT.search(output[-200:].rstrip()))
