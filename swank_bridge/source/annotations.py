"""Annotations, such as @export, which stand before a form and apply to it."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

from swank_bridge.source.names import is_definer, tidy
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import MAX_MARKS, Mark, Node

# A word after an @, or a macro character or a dispatching one that stands by itself.
_ANNOTATION = re.compile(r"#?@[^\s\"]*|[!^~$?%]|#[!^~$?%&_D-Nd-n]")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")


def annotated(nodes: Iterator[Node], syntax: Syntax) -> Iterator[Node]:
    """Yield sibling forms, with each annotation made a mark of the form that it applies to."""
    ahead = deque[Node]()
    while node := ahead.popleft() if ahead else next(nodes, None):
        if syntax is COMMON_LISP and _is_annotation(node):
            ahead += islice(nodes, MAX_MARKS - 1 - len(ahead))
            if count := _parts_before_form([node, *ahead]):
                parts = [node, *(ahead.popleft() for _ in range(count - 1))]
                node = _joined(parts, ahead.popleft())
        yield node


def _is_annotation(node: Node) -> bool:
    return bool(_ANNOTATION.fullmatch(node.source, node.body, node.end))


def _parts_before_form(run: list[Node]) -> int:
    """Count annotations and their arguments, as in @route GET "/". Give 0 if no form follows."""
    for count, (before, node) in enumerate(pairwise(run), 1):
        text, gap = node.source, (before.end, node.start)
        is_last = _BLANK_LINE.search(text, *gap) or text[before.body] == "'"
        if is_last and not _is_annotation(before):
            break  # It was applied to that, as in @export 'name.
        if node.is_list and (text.find("\n", *gap) >= 0 or _defines(node)):
            return count
    return 0


def _word(annotation: Node) -> str:
    return re.sub(r"(?<=@).*:", "", annotation.one_line.lower())


def _defines(node: Node) -> bool:
    return any(is_definer(tidy(head, COMMON_LISP)) for head in node.first(1))


def _joined(parts: list[Node], form: Node) -> Node:
    marks: list[Mark] = []
    for part in parts:
        if _is_annotation(part):
            marks += *part.marks, Mark(part.body, part.end, _word(part))
        else:
            marks[-1] = marks[-1]._replace(end=part.end)
    return replace(form, start=parts[0].start, marks=(*marks, *form.marks))
