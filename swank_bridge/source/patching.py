"""Changing a few words inside one form."""

import re

from swank_bridge.errors import BridgeError
from swank_bridge.source.balance import find_problem
from swank_bridge.source.definitions import Definition, find
from swank_bridge.source.edits import Edit, readable_forms
from swank_bridge.source.positions import newline_of, position
from swank_bridge.source.tokens import Syntax
from swank_bridge.source.tree import parse

_IN_A_NAME = r"[\w*+%&<=>/!?-]"


def patch(text: str, syntax: Syntax, file: str, name: str | None, old: str, new: str) -> Edit:
    """Make `old` into `new` in the form `name` or, without a name, in the one form that has it."""
    forms = readable_forms(text, syntax, file)
    places = [find(forms, name, syntax)] if name else [one for one in forms if one.node is one.top]
    form, start, end = _only_match(places, old, name or file)
    new = new.replace("\r\n", "\n").replace("\n", newline_of(text))
    if not new.strip():
        new, start = "", len(text[:start].rstrip()) if text[end : end + 1] in ") \r\n" else start
    elif text[start:end] == text[start:end].strip() and old != old.strip():
        new = new.strip()
    node, after = form.node, text[:start] + new + text[end:]
    done = Edit(after, min(node.start, start), node.end + len(after) - len(text))
    if not _has_the_same_neighbours(text, done, form, syntax):
        raise BridgeError(
            "syntax",
            f"That would unbalance or split {form.label}, so nothing was written. "
            "Give code as many ( and ) as old has, and end a comment with a new line.",
        )
    return done


def _only_match(forms: list[Definition], old: str, where: str) -> tuple[Definition, int, int]:
    """Seek the words as they are, then with any spacing, then in any letter case."""
    if not old.strip():
        raise BridgeError("bad-argument", "old must have the words that are to be changed.")
    lead = f"(?<!{_IN_A_NAME})" * bool(re.match(_IN_A_NAME, old.lstrip()[0]))
    tail = f"(?!{_IN_A_NAME})" * bool(re.match(_IN_A_NAME, old.rstrip()[-1]))
    spaced = lead + r"\s+".join(map(re.escape, old.split())) + tail
    for pattern in lead + re.escape(old.strip()) + tail, spaced, f"(?i){spaced}":
        search = re.compile(pattern).finditer
        found = [
            (form, *match.span())
            for form in forms
            for match in search(form.node.source, form.node.start, form.node.end)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            lines = [str(position(form.node.source, start)[0]) for form, start, _ in found[:10]]
            raise BridgeError(
                "bad-argument",
                f"old is in {where} {len(found)} times, at lines {', '.join(lines)}. "
                "Give more of the words around it.",
            )
    raise BridgeError(
        "not-found",
        f"{where} does not have old, as whole words. lisp_source read shows what it has.",
    )


def _has_the_same_neighbours(text: str, done: Edit, form: Definition, syntax: Syntax) -> bool:
    if find_problem(done.text, syntax):
        return False
    try:
        before, after = parse(text, syntax), parse(done.text, syntax)
    except ValueError:
        return False
    growth = len(done.text) - len(text)
    return [node.end for node in after] == [
        node.end + growth * (node.end >= form.node.end) for node in before
    ]
