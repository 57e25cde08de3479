"""What the agent has seen of each file, so that it overwrites no change that it has not seen.

A form is known once lisp_source has read it or an edit has written it. It may then be replaced
only while it has a text that the agent has seen. Of any other form we cannot tell what the agent
saw, since it may read files with tools of its own.
"""

import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.source.definitions import Definition, find, outline
from swank_bridge.source.edits import Edit
from swank_bridge.source.files import SourceFile
from swank_bridge.source.outlines import each_form
from swank_bridge.source.recent import remembered
from swank_bridge.source.slots import with_slots
from swank_bridge.source.tokens import Syntax
from swank_bridge.source.tree import Node, Unreadable

# A hash of a form's label, package and feature expression, and how many before it have the same.
_Key: TypeAlias = tuple[int, int]

_MAX_NOTED = 10_000  # Of the definitions inside one form that is read.
_BY_LINE = re.compile(r"(?:@|line |^)[0-9]+$")


@dataclass
class _Reading:
    text: str  # The file, as it was when the agent was last given its line numbers, if recent.
    forms: dict[_Key, set[int]] = field(default_factory=dict)  # A hash of each version seen.

    def add(self, texts: dict[_Key, str]) -> None:
        for key, text in texts.items():
            self.forms.setdefault(key, set()).add(_digest(text))

    def knows(self, key: _Key, text: str) -> bool:
        return _digest(text) in self.forms.get(key, ())


class Readings:
    def __init__(self) -> None:
        self._files: dict[Path, _Reading] = {}

    def note(self, file: SourceFile, shown: Node | None = None) -> None:
        """Record that the agent has been shown the file's outline, or one form."""
        reading = self._reading(file)
        reading.text = file.text
        if shown:
            reading.add(_texts_in(shown, file.syntax))

    def note_edit(self, old: SourceFile, edit: Edit) -> None:
        """Record the forms that an edit wrote, and its effect on the wrappers around them."""
        reading = self._reading(old)
        if reading.text == old.text:
            reading.text = edit.text
        before, after = _keyed(old.text, old.syntax), _keyed(edit.text, old.syntax)
        known = {key for key, form in before.items() if reading.knows(key, form.node.text)}
        reading.add({key: after[key].node.text for key in known & after.keys()})
        reading.add(_texts(after, edit.start, edit.end))

    def check(self, file: SourceFile, edit: Edit, name: str) -> None:
        """Refuse an edit if it removes the form `name`, and that is not as the agent saw it."""
        if edit.removed is None or edit.text == file.text:
            return
        target, reading = edit.removed, self._reading(file)
        found = _texts(_keyed(file.text, file.syntax), target.node.start, target.node.end)
        changed = not all(reading.knows(key, found[key]) for key in found.keys() & reading.forms)
        meant = _meant(reading.text, file, name)
        reading.add(found)  # It counts as seen: the edit may now wait for the person's approval.
        if meant and meant.full_label != target.full_label:
            what = f"{name} was {meant.label} when you read {file.path.name}, which has changed"
        elif changed:
            what = f"{target.label} has changed on disk since you read it"
        else:
            return
        reading.text = file.text
        raise BridgeError(
            "busy",
            f"{what}, so nothing was written. Edit again if you still mean to. "
            f"{file.path.name}:{target.line} now has:\n" + target.node.text.replace("\r\n", "\n"),
        )

    def _reading(self, file: SourceFile) -> _Reading:
        reading = self._files[file.path] = self._files.pop(file.path, _Reading(file.text))
        for path in list(self._files)[: -limits.FILES_READ]:
            self._files.pop(path, None)
        size = sys.getsizeof(file.text)
        for older in reversed(list(self._files.values())):
            if older is not reading:
                size += sys.getsizeof(older.text)
                older.text = older.text if size <= limits.STORED_BYTES else ""
        return reading


def _digest(text: str) -> int:
    return hash(text.replace("\r\n", "\n"))


def _named_forms(text: str, syntax: Syntax) -> Iterator[tuple[int, Definition]]:
    for form in with_slots(each_form(text, syntax), syntax):
        yield hash((form.full_label, form.package, form.node.guard)), form


@remembered
def _keyed(text: str, syntax: Syntax) -> dict[_Key, Definition]:
    keyed, counts = {}, Counter[int]()
    try:
        for name, form in _named_forms(text, syntax):
            keyed[name, counts[name]] = form
            counts[name] += 1
    except Unreadable:  # An edit may repair an unbalanced file.
        return {}
    return keyed


def _texts_in(node: Node, syntax: Syntax) -> dict[_Key, str]:
    """Return what `_texts` would for the node, without holding the whole outline."""
    earlier = array("q")
    inside: list[tuple[int, str]] = []
    for name, form in _named_forms(node.source, syntax):
        if form.node.body >= node.end or len(inside) == _MAX_NOTED:
            break
        if node.start <= form.node.body and form.node.end <= node.end:
            inside.append((name, form.node.text))
        else:
            earlier.append(name)
    wanted = {name for name, _ in inside}
    texts, counts = {}, Counter(name for name in earlier if name in wanted)
    for name, text in inside:
        texts[name, counts[name]] = text
        counts[name] += 1
    return texts


def _texts(forms: dict[_Key, Definition], start: int, end: int) -> dict[_Key, str]:
    return {
        key: form.node.text
        for key, form in forms.items()
        if start <= form.node.body and form.node.end <= end
    }


def _meant(text: str, file: SourceFile, name: str) -> Definition | None:
    """Return the form that a line number named in an earlier text of the file."""
    if text == file.text or not _BY_LINE.search(name.strip()):
        return None
    try:
        return find(outline(text, file.syntax), name, file.syntax)
    except (BridgeError, Unreadable):
        return None
