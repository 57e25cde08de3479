"""Annotations, such as @export, which stand before a form and apply to it."""

import re
from dataclasses import replace

from swank_bridge.source.names import is_definer, tidy
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Mark, Node

# A word after an @, or a macro character or a dispatching one that stands by itself.
_ANNOTATION = re.compile(r"#?@[^\s\"]*|[!^~$?%]|#[!^~$?%&_D-Nd-n]")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_MAX_PARTS = 40


def annotated(nodes: list[Node], syntax: Syntax) -> list[Node]:
    """Return sibling forms, with each annotation made a mark of the form that it applies to."""
    if syntax is not COMMON_LISP:
        return nodes
    forms, index = [], 0
    while index < len(nodes):
        run = nodes[index : index + _MAX_PARTS] if _is_annotation(nodes[index]) else []
        if count := _parts_before_form(run):
            forms.append(_joined(run[:count], run[count]))
        else:
            forms.append(nodes[index])
        index += count + 1
    return forms


def _is_annotation(node: Node) -> bool:
    return bool(_ANNOTATION.fullmatch(node.source, node.body, node.end))


def _parts_before_form(run: list[Node]) -> int:
    """Count annotations and their arguments, as in @route GET "/". Give 0 if no form follows."""
    for count, node in enumerate(run[1:], 1):
        before = run[count - 1]
        gap = node.source[before.end : node.start]
        if not _is_annotation(before) and (_BLANK_LINE.search(gap) or before.text[0] == "'"):
            break  # It was applied to that, as in @export 'name.
        if node.is_list and ("\n" in gap or _defines(node)):
            return count
    return 0


def _word(annotation: Node) -> str:
    return re.sub(r"(?<=@).*:", "", annotation.text.lower())


def _defines(node: Node) -> bool:
    return bool(node.items) and is_definer(tidy(node.items[0], COMMON_LISP))


def _joined(parts: list[Node], form: Node) -> Node:
    marks: list[Mark] = []
    for part in parts:
        if _is_annotation(part):
            marks += *part.marks, Mark(part.body, part.end, _word(part))
        else:
            marks[-1] = marks[-1]._replace(end=part.end)
    return replace(form, start=parts[0].start, marks=(*marks, *form.marks))
