"""Checks that a text's brackets, strings and comments are closed, and measures its nesting."""

from dataclasses import dataclass

from swank_bridge.source.foreign import lex
from swank_bridge.source.positions import position
from swank_bridge.source.recent import remembered
from swank_bridge.source.tokens import COMMON_LISP, Kind, Syntax, tokenize

# Looking a member up on its enum is slow enough to show in these loops.
_OPEN, _CLOSE, _UNFINISHED = Kind.OPEN, Kind.CLOSE, Kind.UNFINISHED

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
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


def find_problem(text: str, syntax: Syntax = COMMON_LISP) -> Problem | None:
    """Return the first thing in `text` that is left open or closed twice, if there is one."""
    return _first_problem(text, syntax)


@remembered
def _first_problem(text: str, syntax: Syntax) -> Problem | None:
    opened: list[int] = []  # Where the last character of each opener is.
    for kind, start, end in lex(text, syntax):
        if kind is _OPEN:
            opened.append(end - 1)
        elif kind is _CLOSE:
            if not opened:
                return Problem(*position(text, start), f"this {text[start]} closes nothing")
            if _CLOSERS.get(text[at := opened.pop()], text[start]) != text[start]:
                line, column = position(text, at)
                message = (
                    f"this {text[start]} does not match the {text[at]} "
                    f"at line {line}, column {column}"
                )
                return Problem(*position(text, start), message)
        elif kind is _UNFINISHED:
            opener = text[start:end]
            message = _UNFINISHED_MESSAGES.get(opener, f"this {opener} is never closed")
            return Problem(*position(text, start), message)
    if not opened:
        return None
    depth, form_start = len(opened), opened[0]
    missing = "1 closing parenthesis is" if depth == 1 else f"{depth} closing parentheses are"
    message = f"this {text[form_start]} is never closed; {missing} missing"
    return Problem(*position(text, form_start), message)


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
