"""Checks that a text's brackets, strings and comments are closed, and measures its nesting."""

import bisect
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from swank_bridge.source.foreign import mask
from swank_bridge.source.positions import position
from swank_bridge.source.recent import remembered
from swank_bridge.source.tokens import COMMON_LISP, Kind, Syntax, tokenize

# Looking a member up on its enum is slow enough to show in these loops.
_OPEN, _CLOSE, _UNFINISHED = Kind.OPEN, Kind.CLOSE, Kind.UNFINISHED

CLOSERS = {"(": ")", "[": "]", "{": "}"}
_UNFINISHED_MESSAGES = {
    '"': "this string is never closed",
    "|": "this | starts a symbol name that is never closed",
    "#|": "this #| comment is never closed",
    "\\": "this \\ has no character after it",
    "?": "this ? has no character after it",
}


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a text cannot be read, and where. Both numbers count characters from 1."""

    line: int
    column: int
    message: str


ListEnds: TypeAlias = Callable[[int], int]  # From where a list's opening bracket is.


def find_problem(text: str, syntax: Syntax = COMMON_LISP) -> Problem | None:
    """Return the first thing in `text` that is left open or closed twice, if there is one."""
    found = list_ends(text, syntax)
    return found if isinstance(found, Problem) else None


def list_ends(text: str, syntax: Syntax, context: str | None = None) -> ListEnds | Problem:
    """Return a function that tells where each list ends, if the text is balanced."""
    return _list_ends(text, syntax, mask(text, syntax, context).text)


@remembered
def _list_ends(text: str, syntax: Syntax, masked: str) -> ListEnds | Problem:
    # The lists in order, but for those inside a simple one. In place of its end, an open list has
    # the index of the list around it.
    starts, ends = array("i"), array("i")
    outermost = innermost = depth = 0
    tokens = tokenize(masked, syntax)
    while token := next(tokens, None):
        kind, start, end = token
        if kind is _OPEN:
            starts.append(end - 1)
            if after := syntax.simple_list_end(masked, start):
                ends.append(after)
                tokens = tokenize(masked, syntax, after)
            else:
                ends.append(innermost)
                outermost, innermost = outermost if depth else end - 1, len(ends) - 1
                depth += 1
        elif kind is _CLOSE:
            if not depth:
                return Problem(*position(text, start), f"this {text[start]} closes nothing")
            if CLOSERS.get(text[at := starts[innermost]], text[start]) != text[start]:
                line, column = position(text, at)
                message = (
                    f"this {text[start]} does not match the {text[at]} "
                    f"at line {line}, column {column}"
                )
                return Problem(*position(text, start), message)
            ends[innermost], innermost = end, ends[innermost]
            depth -= 1
        elif kind is _UNFINISHED:
            opener = text[start:end]
            message = _UNFINISHED_MESSAGES.get(opener, f"this {opener} is never closed")
            return Problem(*position(text, start), message)

    def end_of(at: int) -> int:
        index = bisect.bisect(starts, at) - 1
        return ends[index] if starts[index] == at else syntax.simple_list_end(masked, at)

    if not depth:
        return end_of
    missing = "1 closing parenthesis is" if depth == 1 else f"{depth} closing parentheses are"
    message = f"this {text[outermost]} is never closed; {missing} missing"
    return Problem(*position(text, outermost), message)


def nesting_depth(text: str, syntax: Syntax = COMMON_LISP) -> int:
    """Return the greatest number of lists that are open at once in `text`."""
    depth = deepest = 0
    for kind, _, _ in tokenize(text, syntax):
        if kind is _OPEN:
            depth += 1
            if depth > deepest:
                deepest = depth
        elif kind is _CLOSE and depth:
            depth -= 1
    return deepest
