"""What new code inherits from the form that it replaces: its #+features and its annotations."""

import re

from swank_bridge.errors import BridgeError
from swank_bridge.source.changes import Replacement, spliced
from swank_bridge.source.outlines import Definition
from swank_bridge.source.positions import newline_of
from swank_bridge.source.tree import Mark, Node

_BLANKS = re.compile(r"\s*")


def inherit(old: Definition, code: str, forms: list[Definition]) -> str:
    """Return `code`, whose top-level forms are `forms`, with the marks of `old` put on them.

    Each form without a guard of its own gets the old guard. Annotations go to one form only.
    """
    heir = max(forms, key=lambda one: (one.label == old.label, _is_like(one, old), one.defines))
    guards = [mark for mark in old.node.marks if mark.is_guard]
    is_split = len(guards) > 1 and len(forms) > 1
    if is_split:
        refuse_shared_guard(old.node)
    changes = []
    for form in forms:
        node, marks = form.node, ""
        if guards and not node.guard and (form is not heir or is_split):
            marks = _one_guard(old.node, guards) + _gap_after(old.node, guards[-1])
        if form is heir:
            has = {mark.word for mark in node.marks}
            dropped = [mark for mark in old.node.marks if mark.word in has]
            marks += _prefix_without(old.node, dropped + guards * is_split)
        at = node.body if node.guard else node.start  # A guard must cover the annotations too.
        changes.append(Replacement(at, at, marks))
    return spliced(code, changes)


def refuse_shared_guard(node: Node) -> None:
    """Refuse to change how many forms follow #+a #+a, which guards the next two."""
    guards = [node.source[mark.start : mark.end].lower() for mark in node.marks if mark.is_guard]
    if len(set(guards)) < len(guards):
        raise BridgeError(
            "unsupported",
            f"{node.guard} also guards the form after this one. Give each its own guard first.",
        )


def _is_like(form: Definition, old: Definition) -> bool:
    return form.defines and form.name == old.name


def _one_guard(node: Node, guards: list[Mark]) -> str:
    """Join stacked guards: when two of them fail, the reader skips two forms."""
    texts = [node.source[mark.start : mark.end] for mark in guards]
    if len(texts) == 1:
        return texts[0]
    tests = [one[2:].strip() if one[1] == "+" else f"(not {one[2:].strip()})" for one in texts]
    return f"#+(and {' '.join(tests)})"


def _gap_after(node: Node, mark: Mark) -> str:
    """Return a line break if the mark is on a line above its form, and otherwise a space."""
    _, newline, margin = node.source[mark.end : node.body].rpartition("\n")
    indentation = margin[: len(margin) - len(margin.lstrip())]
    return newline_of(node.source) + indentation if newline else " "


def _prefix_without(node: Node, dropped: list[Mark]) -> str:
    """Return what stands before the form, less some marks. Comments go when the last mark does."""
    if set(dropped) == set(node.marks):
        return ""
    text, pieces, last = node.source, [], node.start
    for mark in sorted(set(dropped)):
        pieces.append(text[last : mark.start])
        blanks = _BLANKS.match(text, mark.end, node.body)
        last = blanks.end() if blanks else mark.end
    return "".join(pieces) + text[last : node.body]
