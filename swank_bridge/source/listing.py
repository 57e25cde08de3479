"""The tree of a text's forms and tokens, with a line for each."""

import bisect
import re

from swank_bridge.source.foreign import lex
from swank_bridge.source.tokens import Kind, Syntax

_MOST_INDENTATION = 40
_MOST_CHARACTERS = 80


def tree_text(text: str, syntax: Syntax, start: int = 0, end: int | None = None) -> str:
    """List a balanced text, or its whole forms from `start` to `end`. A place is line:column."""
    starts = [0, *(newline.end() for newline in re.finditer("\n", text))]

    def place(offset: int) -> str:
        line = bisect.bisect(starts, offset)
        return f"{line}:{offset - starts[line - 1] + 1}"

    lines: list[str] = []
    opened: list[int] = []  # The index in `lines` of each list that is open.
    for kind, at, after in lex(text, syntax):
        if at < start or (end is not None and at >= end):
            continue
        token, margin = text[at:after].rstrip("\r"), "  " * min(len(opened), _MOST_INDENTATION)
        if kind is Kind.OPEN:
            opened.append(len(lines))
            lines.append(f"{margin}{place(at)}")
        elif kind is Kind.CLOSE:
            lines[opened.pop()] += f"-{place(at)} list"
        else:
            shown = re.sub(r"\r?\n", r"\\n", token[:_MOST_CHARACTERS])
            shown += "..." * (len(token) > _MOST_CHARACTERS)
            ending = f"-{place(after - 1)}" * (shown != token)
            name = kind.name.lower().replace("_", " ")
            lines.append(f"{margin}{place(at)}{ending} {name} {shown}")
    return "\n".join(lines)
