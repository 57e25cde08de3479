"""Forms as a tree of offsets into their text. Nothing is interned or evaluated."""

from dataclasses import dataclass, field
from typing import NamedTuple

from swank_bridge.source.foreign import lex, mask
from swank_bridge.source.recent import remembered
from swank_bridge.source.tokens import COMMENTS, Kind, Syntax, tokenize

GUARDS = ("#+", "#-")
# Looking a member up on its enum is slow enough to show in the parser's loop.
_OPEN, _CLOSE, _PREFIX = Kind.OPEN, Kind.CLOSE, Kind.PREFIX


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
    start: int  # Where the form starts, including its marks.
    body: int  # Where it starts without them. A quote counts as part of the body.
    end: int
    items: list["Node"] = field(default_factory=list)
    marks: tuple[Mark, ...] = ()

    @property
    def text(self) -> str:
        return self.source[self.body : self.end]

    @property
    def guard(self) -> str:
        guards = (self.source[mark.start : mark.end] for mark in self.marks if mark.is_guard)
        return " ".join(" ".join(guards).split())

    @property
    def is_list(self) -> bool:
        """Whether it is a list with no quote or other prefix."""
        return self.source[self.body] == "("


@dataclass(slots=True)
class _Level:
    """An open list, and the prefixes in it that still wait for their form."""

    items: list[Node]
    start: int | None = None
    body: int | None = None
    features: int = 0
    guard_start: int = 0
    marks: list[Mark] | None = None

    def begin(self, at: int, *, guard: bool) -> None:
        if self.start is None:
            self.start = at
        if self.body is None and not guard and not self.features:
            self.body = at
        if guard and not self.features:
            self.guard_start = at
        self.features += guard

    def end(self, text: str, at: int, items: list[Node]) -> None:
        if self.features:
            self.features -= 1
            if self.body is None and not self.features:
                self.marks = self.marks or []
                self.marks.append(Mark(self.guard_start, at))
        else:
            assert self.start is not None and self.body is not None
            self.items.append(Node(text, self.start, self.body, at, items, tuple(self.marks or ())))
            self.start = self.body = self.marks = None


def parse(text: str, syntax: Syntax, context: str | None = None) -> list[Node]:
    """Return the top-level forms of a balanced text. `context` is the file that it is meant for.

    Raises ValueError if the text ends where a form must follow, as after a quote.
    """
    if context is None:
        return list(_parse_file(text, syntax))
    return _parse(text, mask(text, syntax, context).text, syntax)


@remembered
def _parse_file(text: str, syntax: Syntax) -> list[Node]:
    return _parse(text, mask(text, syntax).text, syntax)


def _parse(text: str, masked: str, syntax: Syntax) -> list[Node]:
    levels = [_Level([])]
    for kind, start, end in tokenize(masked, syntax):
        if kind is _CLOSE:
            items = levels.pop().items
            levels[-1].end(text, end, items)
        elif kind not in COMMENTS:
            levels[-1].begin(start, guard=kind is _PREFIX and text[start:end] in GUARDS)
            if kind is _OPEN:
                levels.append(_Level([]))
            elif kind is not _PREFIX:
                levels[-1].end(text, end, [])
    if levels[0].start is not None:
        raise ValueError("the text ends where a form should follow")
    return levels[0].items


def words(text: str, syntax: Syntax) -> list[str]:
    """Return the text of each token, leaving out comments."""
    return [text[start:end] for kind, start, end in lex(text, syntax) if kind not in COMMENTS]


def column(text: str, offset: int) -> int:
    """Return how far from the margin an editor shows `text[offset]`."""
    return len(text[text.rfind("\n", 0, offset) + 1 : offset].expandtabs())


def newline_of(text: str) -> str:
    """Return the line ending that most of the text's lines have."""
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
