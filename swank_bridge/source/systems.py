"""The defsystem forms of an .asd file."""

import re
from itertools import pairwise

from swank_bridge.errors import BridgeError
from swank_bridge.source.edits import Edit, blank_after_atom
from swank_bridge.source.lists import gap_before, insert
from swank_bridge.source.names import designated, tidy
from swank_bridge.source.outlines import Definition
from swank_bridge.source.positions import newline_of
from swank_bridge.source.tokens import COMMON_LISP
from swank_bridge.source.tree import Node, words


def add_dependency(system: Definition, dependency: str) -> Edit:
    """Add to the system's :depends-on, in the style of what is there, unless it is there."""
    text = system.node.source
    _, name, *options = system.node.items
    lists = [value for key, value in pairwise(options) if tidy(key, COMMON_LISP) == ":depends-on"]
    if not lists:
        gap = gap_before(options[0]) if options else newline_of(text) + "  "
        addition = f":depends-on ({spell(dependency, name)})"
        if options:
            at = options[0].start
            return insert(text, at, at, blank_after_atom(text, at, COMMON_LISP) + addition + gap)
        return insert(text, name.end, name.end, gap + addition)
    needs = lists[0]
    is_empty = not needs.items and (needs.is_list or tidy(needs, COMMON_LISP) == "nil")
    if len(lists) > 1 or needs.guard or not (needs.is_list or is_empty) or _ends_in_prefix(needs):
        raise BridgeError(
            "unsupported",
            f"The :depends-on of {system.name} is computed or conditional. Use lisp_edit.",
        )
    if is_empty:
        if needs.is_list:
            return insert(text, needs.end - 1, needs.end - 1, spell(dependency, name))
        return insert(text, needs.body, needs.end, f"({spell(dependency, name)})")
    if any(_needed(item) == dependency and not item.guard for item in needs.items):
        return Edit(text, needs.start, needs.start)
    last = needs.items[-1]
    model = next((item for item in reversed(needs.items) if not item.items), name)
    addition = gap_before(last) + spell(dependency, model)
    if ";" in text[last.end : needs.end]:  # The comment stays with the entry that it is about.
        return insert(text, needs.end - 1, needs.end - 1, spell(dependency, model))
    return insert(text, last.end, last.end, addition)


def _ends_in_prefix(node: Node) -> bool:
    """Whether the list ends in a quote or #+feature, which would apply to a new entry."""
    after_items = node.items[-1].end if node.items else node.body + 1
    return node.is_list and words(node.source[after_items : node.end], COMMON_LISP) != [")"]


def _needed(entry: Node) -> str:
    versioned = len(entry.items) > 1 and tidy(entry.items[0], COMMON_LISP) == ":version"
    return designated(entry.items[1] if versioned else entry, COMMON_LISP)


def spell(name: str, model: Node) -> str:
    prefix = next((one for one in ("#:", ":") if model.text.startswith(one)), None)
    if prefix and re.fullmatch(r"[a-z0-9+*./@_-]+", name):
        return prefix + name
    return '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'
