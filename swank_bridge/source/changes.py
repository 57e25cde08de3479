"""Small changes all through a text: making them, and showing them as a diff, in linear time."""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from swank_bridge import limits

_CONTEXT = 2
_LONGEST_LINE = 1_000_000


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, changes: Iterable[Replacement], at: int = 0, stop: int | None = None) -> str:
    """Return `text[at:stop]` with the changes, which are in order."""
    result = io.StringIO(newline="")
    for start, end, new in changes:
        result.write(text[at:start])
        result.write(new)
        at = end
    result.write(text[at:stop])
    return result.getvalue()


class _Line(NamedTuple):
    number: int
    start: int
    end: int  # Past its line feed.
    new: str


def diff_lines(text: str, changes: Iterable[Replacement], name: str) -> Iterator[str]:
    """Yield a unified diff, or as much as a listing can hold. No change may add or join lines."""
    changed = islice(_changed_lines(text, changes), limits.LISTED_LINES // 2)
    for count, hunk in enumerate(_runs(changed, gap=2 * _CONTEXT)):
        if not count:
            yield from (f"--- {name}", f"+++ {name}")
        yield from _hunk(text, hunk)


def _changed_lines(text: str, changes: Iterable[Replacement]) -> Iterator[_Line]:
    number, counted = 1, 0
    for start, own in groupby(changes, lambda change: text.rfind("\n", 0, change.start) + 1):
        number, counted = number + text.count("\n", counted, start), start
        end = text.find("\n", start) + 1 or len(text)
        yield _Line(number, start, end, _shown(spliced(text, own, start, end)))


def _runs(lines: Iterable[_Line], *, gap: int) -> Iterator[list[_Line]]:
    """Group the lines that have at most `gap` others between them."""
    run: list[_Line] = []
    for line in lines:
        if run and line.number - run[-1].number > gap + 1:
            yield run
            run = []
        run.append(line)
    if run:
        yield run


def _hunk(text: str, changed: list[_Line]) -> Iterator[str]:
    first, at = changed[0].number, changed[0].start
    last, stop = changed[-1].number, changed[-1].end
    for _ in range(_CONTEXT):
        if at:
            first, at = first - 1, text.rfind("\n", 0, at - 1) + 1
        if stop < len(text):
            last, stop = last + 1, text.find("\n", stop) + 1 or len(text)
    span = f"{first},{last - first + 1}" if last > first else first
    yield f"@@ -{span} +{span} @@"
    for run in _runs(changed, gap=0):
        yield from _marked(" ", text, at, run[0].start)
        yield from _marked("-", text, run[0].start, at := run[-1].end)
        yield from (f"+{line.new}" for line in run)
    yield from _marked(" ", text, at, stop)


def _marked(mark: str, text: str, start: int, stop: int) -> Iterator[str]:
    while start < stop:
        end = text.find("\n", start) + 1 or len(text)
        yield mark + _shown(text[start:end])
        start = end


def _shown(line: str) -> str:
    if (excess := len(line) - _LONGEST_LINE) > 0:
        half = _LONGEST_LINE // 2
        line = f"{line[:half]}[{excess:,} characters are left out]{line[-half:]}"
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line
