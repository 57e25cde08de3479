"""Indentation in the manner of Emacs. Only the blanks at the start of lines change."""

import re
from collections.abc import Iterator

from swank_bridge.errors import BridgeError
from swank_bridge.source.changes import Replacement, spliced
from swank_bridge.source.foreign import lex
from swank_bridge.source.layout import Column, OpenList
from swank_bridge.source.positions import column_after
from swank_bridge.source.shapes import Shapes
from swank_bridge.source.tokens import COMMENTS, Kind, Syntax

_MAX_BLANKS = 16_000_000  # Lines times depth: a small text can ask for gigabytes.
_MAX_DEPTH = 100_000
_MAX_TOKEN_LENGTH = 400  # The rest of a token has no bearing on the layout.
_TAB_OR_NEWLINE = re.compile(r"[\t\n]")
_BLANKS = re.compile(r"[ \t]*")


def reindent(text: str, syntax: Syntax) -> str:
    return spliced(text, new_margins(text, syntax))


def new_margins(text: str, syntax: Syntax) -> Iterator[Replacement]:
    """Yield what indents the lines of a balanced text. Strings and margin comments stay put."""
    shapes = Shapes(text, syntax)
    lists: list[OpenList] = []
    last = last_end = 0  # Where the last token starts and ends.
    now = was = 0  # Its columns, in the new text and in the old.
    added = 0
    for kind, start, end in lex(text, syntax):
        token = text[start : min(end, start + _MAX_TOKEN_LENGTH)]
        line = text.rfind("\n", last_end, start) + 1
        if _TAB_OR_NEWLINE.search(text, last, start):
            now, was = column_after(now, text, last, start), column_after(was, text, last, start)
        else:
            now, was = now + start - last, was + start - last
        starts_line = bool((line or not last_end) and _BLANKS.fullmatch(text, line, start))
        if starts_line and _is_reindented(kind, token):
            now = lists[-1].indentation(token, was) if lists else 0
            if (added := added + now - was) > _MAX_BLANKS:
                raise _too_much(f"Indenting would add over {_MAX_BLANKS:,} blanks")
            if now != was:
                yield Replacement(line, start, " " * now)
        if kind is Kind.CLOSE:
            lists.pop()
        elif kind not in COMMENTS:
            column = Column(now, was)
            if lists:
                lists[-1].add(kind, token, column, starts_line=starts_line)
            if kind is Kind.OPEN:
                if len(lists) == _MAX_DEPTH:
                    raise _too_much(f"The text nests more than {_MAX_DEPTH:,} deep")
                before = text[max(start - 2, 0) : start]
                opened = OpenList(column, shapes)
                opened.is_data = token == "[" or before.endswith("#")
                opened.is_quoted = before.endswith("'") and before != "#'"
                if lists:
                    opened.place_in(lists)
                lists.append(opened)
        last, last_end = start, end


def _too_much(why: str) -> BridgeError:
    return BridgeError("limit", f"{why}. Give a part as code.")


def _is_reindented(kind: Kind, token: str) -> bool:
    return kind not in COMMENTS or (token.startswith(";;") and not token.startswith(";;;"))
