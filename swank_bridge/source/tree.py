"""Forms as a tree of offsets into their text. Nothing is interned or evaluated.

A list's elements are read only when they are asked for. Code that must cope with any text goes
through `elements` and `first`, which keep nothing: a file may have millions of forms.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from swank_bridge.source.balance import ListEnds, Problem, list_ends
from swank_bridge.source.foreign import lex, mask
from swank_bridge.source.tokens import COMMENTS, Kind, Syntax, tokenize

GUARDS = ("#+", "#-")
MAX_MARKS = 40
_MAX_WORDS_LENGTH = 1_000
# Looking a member up on its enum is slow enough to show in the parser's loop.
_OPEN, _CLOSE, _PREFIX = Kind.OPEN, Kind.CLOSE, Kind.PREFIX


class Unreadable(ValueError):
    """A text is unbalanced, or ends where a form must follow, as after a quote."""


class Mark(NamedTuple):
    """A #+feature or an annotation, before the form that it applies to."""

    start: int
    end: int
    word: str = ""  # The annotation's name.

    @property
    def is_guard(self) -> bool:
        return not self.word


@dataclass(slots=True, eq=False)
class Node:
    source: str = field(repr=False)
    reader: "_Reader" = field(repr=False)
    start: int  # Where the form starts, including its marks.
    body: int  # Where it starts without them. A quote counts as part of the body.
    end: int
    inside: int  # Where its opening bracket ends, or 0 if it has none.
    marks: tuple[Mark, ...]
    _items: list["Node"] | None = field(default=None, repr=False)

    @property
    def items(self) -> list["Node"]:
        """All its elements, which are the same objects each time."""
        if self._items is None:
            self._items = list(self.elements())
        return self._items

    def elements(self, skip: int = 0) -> Iterator["Node"]:
        return islice(self.reader.forms(self.inside) if self.inside else (), skip, None)

    def first(self, count: int) -> list["Node"]:
        return list(islice(self.reader.forms(self.inside), count)) if self.inside else []

    @property
    def text(self) -> str:
        return self.source[self.body : self.end]

    @property
    def one_line(self) -> str:
        """Its text with single spaces, or as much of that as could be a name."""
        return _one_line(self.source, self.body, self.end)

    @property
    def guard(self) -> str:
        guards = (mark for mark in self.marks if mark.is_guard)
        return " ".join(_one_line(self.source, mark.start, mark.end) for mark in guards)

    @property
    def is_list(self) -> bool:
        """Whether it is a list with no quote or other prefix."""
        return self.source[self.body] == "("


def _one_line(text: str, start: int, end: int) -> str:
    return " ".join(text[start : min(end, start + _MAX_WORDS_LENGTH)].split())


@dataclass(frozen=True, slots=True)
class _Reader:
    text: str
    masked: str
    syntax: Syntax
    end_of: ListEnds

    def forms(self, at: int) -> Iterator[Node]:
        """Yield the forms from `at` to the end of the list that it is in, or of the text."""
        text, masked, syntax = self.text, self.masked, self.syntax
        tokens = tokenize(masked, syntax, at)
        first = body = -1
        features = guard_start = 0  # `features` counts the #+ that still wait for theirs.
        marks: tuple[Mark, ...] = ()
        while token := next(tokens, None):
            kind, start, end = token
            if kind is _CLOSE:
                return
            if kind in COMMENTS:
                continue
            first = start if first < 0 else first
            if kind is _PREFIX and text[start:end] in GUARDS:
                guard_start = guard_start if features else start
                features += 1
                continue
            if body < 0 and not features:
                body = start
            if kind is _PREFIX:
                continue
            inside = 0
            if kind is _OPEN:
                inside, end = end, self.end_of(end - 1)
                tokens = tokenize(masked, syntax, end)
            if not features:
                yield Node(text, self, first, body, end, inside, marks)
                first, body, marks = -1, -1, ()
                continue
            features -= 1
            if body < 0 and not features:
                if len(marks) == MAX_MARKS:  # The last stands for all the rest.
                    guard_start, marks = marks[-1].start, marks[:-1]
                marks += (Mark(guard_start, end),)
        if first >= 0:
            raise Unreadable("the text ends where a form should follow")


def top_level(text: str, syntax: Syntax, context: str | None = None) -> Iterator[Node]:
    """Yield the top-level forms of a text. `context` is the file that it is meant for."""
    masked = mask(text, syntax, context).text
    if isinstance(ends := list_ends(text, syntax, context), Problem):
        raise Unreadable(ends.message)
    return _Reader(text, masked, syntax, ends).forms(0)


def parse(text: str, syntax: Syntax, context: str | None = None) -> list[Node]:
    return list(top_level(text, syntax, context))


def words(text: str, syntax: Syntax) -> list[str]:
    """Return the text of each token, leaving out comments."""
    return [text[start:end] for kind, start, end in lex(text, syntax) if kind not in COMMENTS]
