"""Adding an element to a list, laid out like its neighbours."""

import re

from swank_bridge.source.edits import Edit
from swank_bridge.source.positions import column, newline_of
from swank_bridge.source.tree import Node

_COMMENT = re.compile(r"[ \t]*;[^\r\n]*")


def gap_before(node: Node) -> str:
    """Return a space or, if the form begins its line, a new line that is indented as it is."""
    text = node.source
    margin = text[text.rfind("\n", 0, node.start) + 1 : node.start]
    return " " if margin.strip() else newline_of(text) + margin


def line_under(node: Node) -> str:
    return newline_of(node.source) + " " * column(node.source, node.start)


def insert(text: str, start: int, end: int, new: str) -> Edit:
    return Edit(text[:start] + new + text[end:], start, start + len(new))


def insert_after(node: Node, gap: str, new: str) -> Edit:
    """A comment beside the form stays with it."""
    at = node.end
    if comment := _COMMENT.match(node.source, at):
        at, gap = comment.end(), gap if "\n" in gap else line_under(node)
    return insert(node.source, at, at, gap + new)
