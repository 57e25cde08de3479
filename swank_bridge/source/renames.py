"""Putting other names into a text, and keeping its lines aligned."""

import re

from swank_bridge.source.changes import Replacement, spliced
from swank_bridge.source.foreign import lex
from swank_bridge.source.tokens import COMMON_LISP, Kind

_NEXT_FORM = re.compile(r"[) ]*+(?=[^\s;])")
_INDENTATION = re.compile(r" *+")


def replaced(text: str, replacements: list[Replacement]) -> str:
    """Make the replacements. Lines that are aligned with what follows one move along with it."""
    verbatim = {
        start + newline.end()
        for kind, start, end in lex(text, COMMON_LISP)
        if kind in (Kind.STRING, Kind.BLOCK_COMMENT, Kind.ATOM)
        for newline in re.finditer("\n", text[start:end])
    }
    shifts: dict[int, int] = {}
    for start, end, new in replacements:
        for line in _aligned_lines(text, end, verbatim):
            shifts[line] = shifts.get(line, 0) + len(new) - (end - start)
    moves = [
        Replacement(line, line + max(-shift, 0), " " * max(shift, 0))
        for line, shift in shifts.items()
    ]
    return spliced(text, sorted([*replacements, *moves]))


def _aligned_lines(text: str, end: int, verbatim: set[int]) -> list[int]:
    """Return the start of each line that hangs under a form after `end`, on the line of `end`."""
    line = text.rfind("\n", 0, end) + 1
    following = _NEXT_FORM.match(text, end)
    if not following or "\t" in text[line:end]:
        return []
    least, found = following.end() - line, []
    while line := text.find("\n", line) + 1:
        indentation = _INDENTATION.match(text, line)
        assert indentation
        if line in verbatim or text[indentation.end() : indentation.end() + 1] in "\r\n":
            continue
        if len(indentation[0]) < least:
            break
        found.append(line)
    return found
