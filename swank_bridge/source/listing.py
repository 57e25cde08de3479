"""What lisp_source lists: an outline, or the tree of a text's forms and tokens."""

import bisect
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice

from swank_bridge import limits
from swank_bridge.source.balance import Problem, list_ends
from swank_bridge.source.foreign import lex
from swank_bridge.source.outlines import each_form, with_namesakes
from swank_bridge.source.slots import with_slots
from swank_bridge.source.tokens import Kind, Syntax

_MOST_INDENTATION = 40
_MOST_CHARACTERS = 80
_NEWLINE = re.compile(r"\r?\n")


def listed(lines: Iterable[str]) -> str:
    """Join as many lines as the limits allow."""
    kept: list[str] = []
    size = 0
    for line in lines:
        size += len(line) + 1
        if size > limits.LISTED_CHARACTERS or len(kept) == limits.LISTED_LINES:
            kept.append(f"[only the first {len(kept):,} lines are listed: give a part of the text]")
            break
        kept.append(line)
    return "\n".join(kept)


def outline_text(text: str, syntax: Syntax) -> str:
    forms = with_namesakes(list(islice(each_form(text, syntax), limits.LISTED_LINES + 1)))
    return listed(
        f"{form.line}: {'  ' * (form.node is not form.top)}{form.label}    "
        f"{f'{form.section} {form.node.guard}'.strip()}".rstrip()
        for form in with_slots(forms, syntax)
    )


def tree_text(text: str, syntax: Syntax, start: int = 0, end: int | None = None) -> str:
    """List a balanced text, or its whole forms from `start` to `end`. A place is line:column."""
    return listed(_tree_lines(text, syntax, start, len(text) if end is None else end))


def _tree_lines(text: str, syntax: Syntax, start: int, end: int) -> Iterator[str]:
    starts = array("i", [0])
    starts.extend(newline.end() for newline in re.finditer("\n", text))

    def place(offset: int) -> str:
        line = bisect.bisect(starts, offset)
        return f"{line}:{offset - starts[line - 1] + 1}"

    end_of, depth = list_ends(text, syntax), 0
    assert not isinstance(end_of, Problem)
    for kind, at, after in lex(text, syntax, start):
        if at >= end:
            return
        margin = "  " * min(depth, _MOST_INDENTATION)
        if kind is Kind.OPEN:
            depth += 1
            yield f"{margin}{place(at)}-{place(end_of(after - 1) - 1)} list"
        elif kind is Kind.CLOSE:
            depth -= 1
        else:
            token = text[at:after].rstrip("\r")
            shown = _NEWLINE.sub(r"\\n", token[:_MOST_CHARACTERS])
            shown += "..." * (len(token) > _MOST_CHARACTERS)
            ending = f"-{place(after - 1)}" * (shown != token)
            yield f"{margin}{place(at)}{ending} {kind.name.lower().replace('_', ' ')} {shown}"
