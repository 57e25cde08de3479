"""Indentation in the manner of Emacs. Only the blanks at the start of lines change."""

from swank_bridge.errors import BridgeError
from swank_bridge.source.foreign import lex
from swank_bridge.source.layout import Column, OpenList
from swank_bridge.source.shapes import Shapes
from swank_bridge.source.tokens import COMMENTS, Kind, Syntax

_MAX_BLANKS = 16_000_000  # Lines times depth: a small text can ask for gigabytes.


def reindent(text: str, syntax: Syntax) -> str:
    """Return a balanced text with its lines indented. Strings and margin comments stay put."""
    shapes = Shapes(text, syntax)
    pieces: list[str] = []
    lists: list[OpenList] = []
    last_end = now = was = 0  # The last two are columns, in the new text and in the old.
    added = 0
    for kind, start, end in lex(text, syntax):
        gap, token = text[last_end:start], text[start:end]
        was = _advance(was, gap)
        above, newline, blanks = gap.rpartition("\n")
        starts_line = bool(newline or not last_end) and not blanks.strip(" \t")
        if starts_line and _is_reindented(kind, token):
            wanted = lists[-1].indentation(token, was) if lists else 0
            if (added := added + wanted - was) > _MAX_BLANKS:
                raise BridgeError(
                    "limit",
                    f"Indenting would add over {_MAX_BLANKS:,} blanks. Give a part as code.",
                )
            gap = gap if wanted == was else above + newline + " " * wanted
        now = _advance(now, gap)
        if kind is Kind.CLOSE:
            lists.pop()
        elif kind not in COMMENTS:
            if lists:
                lists[-1].add(kind, token, Column(now, was), starts_line=starts_line)
            if kind is Kind.OPEN:
                before = text[max(start - 2, 0) : start]
                opened = OpenList(Column(now, was), shapes)
                opened.is_data = token == "[" or before.endswith("#")
                opened.is_quoted = before.endswith("'") and before != "#'"
                if lists:
                    opened.place_in(lists)
                lists.append(opened)
        pieces += gap, token
        last_end, now, was = end, _advance(now, token), _advance(was, token)
    return "".join(pieces) + text[last_end:]


def _advance(column: int, text: str) -> int:
    _, newline, line = text.rpartition("\n")
    column = 0 if newline else column
    if "\t" not in line:
        return column + len(line)
    past_stop = column % 8
    return column - past_stop + len((" " * past_stop + line).expandtabs())


def _is_reindented(kind: Kind, token: str) -> bool:
    return kind not in COMMENTS or (token.startswith(";;") and not token.startswith(";;;"))
