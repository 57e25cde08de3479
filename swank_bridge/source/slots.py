"""The slots, children and functions inside a define-object, as forms with names of their own."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from swank_bridge.source.names import designated, tidy
from swank_bridge.source.outlines import Definition
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Node

# What one element of each section looks like.
SECTIONS = {
    ":input-slots": "name, or (name default [:settable])",
    ":computed-slots": "(name formula [:settable])",
    ":query-slots": "(name formula)",
    ":objects": "(name :type 'type :input value ...)",
    ":hidden-objects": "(name :type 'type :input value ...)",
    ":functions": "(name (parameters) body)",
    ":methods": "(name (parameters) body)",
}
_OPERATORS = ("define-object", "define-object-amendment")
_SYMBOL = re.compile(r"(?![+-]?\.?[0-9][0-9./edfsl+-]*$)[^\s()\"'`,#][^()\"]*", re.IGNORECASE)


def with_slots(forms: Iterable[Definition], syntax: Syntax) -> Iterator[Definition]:
    """Yield an outline with the slots of each type after it."""
    for form in forms:
        yield form
        yield from slots_of(form, syntax)


def slots_of(form: Definition, syntax: Syntax) -> Iterator[Definition]:
    if syntax is not COMMON_LISP or form.operator not in _OPERATORS or form.section:
        return
    line, counted, rest = form.line, form.node.body, form.node.elements(3)
    for keyword, elements in itertools.pairwise(rest):
        if (section := tidy(keyword, syntax)) in SECTIONS and elements.is_list:
            for node, name in _named(elements.elements()):
                line, counted = line + node.source.count("\n", counted, node.body), node.body
                yield Definition(
                    node,
                    form.top,
                    line,
                    form.spelling[0] if form.has_namesake else form.name,
                    name,
                    spelling=(name,),
                    package=form.package,
                    section=section,
                )


def _named(elements: Iterable[Node]) -> Iterator[tuple[Node, str]]:
    """The strings before a bare name are its documentation, and so a part of it."""
    first: Node | None = None
    for node in elements:
        if _is_string(node):
            first = first or node
            continue
        name = next(_undocumented(node), None)
        if name and _SYMBOL.fullmatch(name.one_line):
            whole = replace(first, end=node.end) if first and not node.is_list else node
            yield whole, designated(name, COMMON_LISP)
        first = None


def _is_string(node: Node) -> bool:
    return node.source[node.body] == '"'


def _undocumented(node: Node) -> Iterator[Node]:
    return itertools.dropwhile(_is_string, node.elements() if node.is_list else [node])


def fits(node: Node, section: str) -> bool:
    """Whether `node` has the shape of an element of `section`, as a bare formula has not."""
    if _is_string(node):
        return True
    words = list(_undocumented(node))
    if not words or not _SYMBOL.fullmatch(words[0].text):
        return False
    if not node.is_list:
        return section == ":input-slots"
    name, *rest = words
    if tidy(name, COMMON_LISP) in ("the", "theo", "the-object", "the-child", *_OPERATORS):
        return False
    if any(item.marks for item in rest):  # Which of them the reader will see is not known.
        return True
    if section.endswith("objects"):
        return len(rest) % 2 == 0 and all(item.text[0] == ":" for item in rest[::2])
    if section.endswith("slots"):
        return bool(rest) and all(item.text[0] == ":" for item in rest[1:])
    return bool(rest)
