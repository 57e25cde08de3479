"""Where a parenthesis is missing or extra, going by how the text is indented.

Only unbalanced top-level forms are touched. In each, every likely place is tried, and the one
that leaves the fewest lines at odds with their indentation wins.
"""

import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from swank_bridge.source.balance import CLOSERS, find_problem
from swank_bridge.source.cancelling import checkpoint
from swank_bridge.source.changes import Replacement, spliced
from swank_bridge.source.foreign import MAX_DOUBTS, lex, mask
from swank_bridge.source.positions import column_after, position
from swank_bridge.source.recent import remembered
from swank_bridge.source.tokens import COMMENTS, Kind, Syntax, tokenize

_MAX_FIXES = 40
_MAX_TRIES = 12
_MISMATCH = 1_000  # Outweighs any number of oddly indented lines.
_CLOSER_OF = {ord(opener): ord(closer) for opener, closer in CLOSERS.items()}
# Looking a member up on its enum is slow enough to show in these loops.
_OPEN, _CLOSE = Kind.OPEN, Kind.CLOSE


@dataclass(frozen=True)
class Fix:
    offset: int
    char: str
    missing: bool  # If not, it is extra.

    @property
    def replacement(self) -> Replacement:
        if self.missing:
            return Replacement(self.offset, self.offset, self.char)
        return Replacement(self.offset, self.offset + 1, "")


class _Piece(NamedTuple):
    """A probable top-level form: the text up to the next list that opens in column 0."""

    start: int
    end: int
    surplus: int  # Of opening brackets.
    defines: bool


@remembered
def find_fixes(text: str, syntax: Syntax) -> list[Fix]:
    """Return what would balance the text: nothing if it is balanced, or if no guess works."""
    for suspects in _suspects(text, syntax) if find_problem(text, syntax) else ():
        if sum(abs(piece.surplus) for piece in suspects) <= _MAX_FIXES:
            fixes = [fix for piece in suspects for fix in _fixes_for(piece, text, syntax)]
            if fixes and not find_problem(apply_fixes(text, fixes), syntax):
                return fixes
    return []


def apply_fixes(text: str, fixes: list[Fix]) -> str:
    return spliced(text, (fix.replacement for fix in fixes))


def diagnose(text: str, syntax: Syntax, name: str) -> str | None:
    """Say why the text called `name` cannot be read, and where the cause is likely to be."""
    if (problem := find_problem(text, syntax)) is None:
        return None
    lines = [f"{name}:{problem.line}:{problem.column}: {problem.message}."]
    guesses: dict[tuple[int, str, bool], list[Fix]] = {}
    for fix in find_fixes(text, syntax):
        guesses.setdefault((position(text, fix.offset)[0], fix.char, fix.missing), []).append(fix)
    for (line, char, missing), fixes in guesses.items():
        fault = f"lacks {len(fixes)} {char}" if missing else f"has {len(fixes)} {char} too many"
        lines.append(f"By the indentation, line {line} {fault}: {_line(text, fixes[0].offset)}")
    if not guesses and (start := _unterminated_string(text, syntax)) is not None:
        line = position(text, start)[0]
        lines.append(
            f"The string that starts on line {line} may lack its end: {_line(text, start)}"
        )
    return "\n".join(lines)


def swallowed_definition(text: str, syntax: Syntax) -> int | None:
    """Return the line of a definition that starts in column 0 but is inside another one."""
    depth, in_definition = 0, False
    for piece in _pieces(text, syntax):
        if depth == 0:
            in_definition = piece.defines
        elif piece.defines and in_definition:
            return position(text, piece.start)[0]
        depth += piece.surplus
    return None


def cannot_tell(text: str, syntax: Syntax) -> str | None:
    """Name the forms of a readable text that only their own reader syntax could balance."""
    if not (masked := mask(text, syntax)).doubts:
        return None
    lines = ["Cannot tell whether these forms are balanced: they have reader syntax of their own."]
    for doubt in sorted(masked.doubts, key=lambda one: not one.suspect)[:MAX_DOUBTS]:
        verdict = ", and probably unbalanced" * doubt.suspect
        line = position(text, doubt.start)[0]
        lines.append(f"  line {line}, with {doubt.marker}{verdict}: {_line(text, doubt.start)}")
    if masked.doubt_count > MAX_DOUBTS:
        lines.append(f"  and {masked.doubt_count - MAX_DOUBTS} more")
    return "\n".join([*lines, "The other forms are balanced. Compiling it will tell."])


def _line(text: str, offset: int) -> str:
    start = max(text.rfind("\n", 0, offset) + 1, offset - 120)
    return text[start : offset + 120].partition("\n")[0].strip()


def _unterminated_string(text: str, syntax: Syntax) -> int | None:
    """Find a string that spans lines and seems to end only at the next string's opening quote."""
    for kind, start, end in lex(text, syntax):
        string = text[start:end] if kind is Kind.STRING else ""
        if "\n(def" in string or ("\n" in string and re.match(r"[^\s)]", text[end : end + 1])):
            return start
    return None


def _pieces(text: str, syntax: Syntax) -> Iterator[_Piece]:
    first, last_end, surplus = -1, 0, 0
    masked = mask(text, syntax).text
    tokens = tokenize(masked, syntax)
    while token := next(tokens, None):
        kind, start, end = token
        if kind in COMMENTS:
            continue
        if first < 0:
            first = start
        elif kind is _OPEN and start > last_end and text[start - 1] == "\n":
            yield _Piece(first, start, surplus, text.startswith("(def", first))
            first, surplus = start, 0
        after = syntax.simple_list_end(masked, start) if kind is _OPEN else 0
        if after and text.find("\n(", start, after) < 0:
            end, tokens = after, tokenize(masked, syntax, after)
        else:
            surplus += (kind is _OPEN) - (kind is _CLOSE)
        last_end = end
    if first >= 0:
        yield _Piece(first, len(text), surplus, text.startswith("(def", first))


def _suspects(text: str, syntax: Syntax) -> list[list[_Piece]]:
    """Return the sets of pieces that may be to blame, the likeliest first.

    Forms inside a wrapper such as eval-when may start in column 0, which splits it into pieces
    whose surpluses cancel out. So first come the pieces that explain the whole imbalance.
    """
    unbalanced: list[_Piece] = []
    alike = defaultdict[tuple[int, bool], list[_Piece]](list)
    total = 0
    for piece in _pieces(text, syntax):
        if piece.surplus:
            total += piece.surplus
            if len(unbalanced) <= _MAX_FIXES:
                unbalanced.append(piece)
            if len(others := alike[piece.surplus, piece.defines]) < _MAX_TRIES:
                others.append(piece)
    culprits = (alike[total, True] + alike[total, False])[:_MAX_TRIES]
    return [*([piece] for piece in culprits), unbalanced]


class _Tokens:
    """A piece's tokens, in arrays, since there may be millions. Atoms in a row count as one."""

    def __init__(self, piece: _Piece, text: str, syntax: Syntax) -> None:
        self.brackets = bytearray()  # 0 for any other token.
        self.columns = array("i")
        self.starts_line = bytearray()
        self.ends = array("i")
        counted = column = last_end = 0
        for kind, start, end in lex(text, syntax, piece.start):
            if start >= piece.end:
                break
            if kind in COMMENTS:
                continue
            starts_line = not self.ends or text.find("\n", last_end, start) >= 0
            bracket = ord(text[start]) if kind is _OPEN or kind is _CLOSE else 0
            if bracket or starts_line or self.brackets[-1]:
                if starts_line or text.find("\n", counted, start) >= 0:
                    column = column_after(column, text, counted, start)
                else:
                    column += start - counted
                counted = start
                self.insert(len(self.ends), (bracket, column, starts_line, end))
            else:
                self.ends[-1] = end
            last_end = end

    def insert(self, index: int, token: tuple[int, int, int, int]) -> None:
        self.brackets.insert(index, token[0])
        self.columns.insert(index, token[1])
        self.starts_line.insert(index, token[2])
        self.ends.insert(index, token[3])

    def pop(self, index: int) -> tuple[int, int, int, int]:
        first = self.brackets.pop(index), self.columns.pop(index)
        return *first, self.starts_line.pop(index), self.ends.pop(index)


def _fixes_for(piece: _Piece, text: str, syntax: Syntax) -> list[Fix]:
    tokens = _Tokens(piece, text, syntax)
    mend = _add_closer if piece.surplus > 0 else _remove_closer
    return sorted((mend(tokens) for _ in range(abs(piece.surplus))), key=lambda fix: fix.offset)


def _add_closer(tokens: _Tokens) -> Fix:
    """On a tie take the last place, which changes the structure least."""
    unclosed = _analyse(tokens).unclosed
    least, (best, char) = sys.maxsize, unclosed[-1]
    for index, closer in dict.fromkeys(unclosed):
        tokens.insert(index, (closer, 0, False, tokens.ends[index - 1]))
        if (penalty := _analyse(tokens, least).penalty) <= least:
            least, best, char = penalty, index, closer
        tokens.pop(index)
    tokens.insert(best, (char, 0, False, at := tokens.ends[best - 1]))
    return Fix(at, chr(char), missing=True)


def _remove_closer(tokens: _Tokens) -> Fix:
    least, best = sys.maxsize, 0
    for index in _analyse(tokens).overclosed:
        removed = tokens.pop(index)
        if (penalty := _analyse(tokens, least).penalty) <= least:
            least, best = penalty, index
        tokens.insert(index, removed)
    char, _, _, end = tokens.pop(best)
    return Fix(end - 1, chr(char), missing=False)


@dataclass
class _Analysis:
    """The first few places that are at odds with the indentation, and a measure of them all."""

    unclosed: list[tuple[int, int]] = field(default_factory=list)  # A closer, before an index.
    overclosed: list[int] = field(default_factory=list)  # Which closers seem to be extra.
    penalty: int = 0

    def lacks(self, index: int, closer: int) -> None:
        if len(self.unclosed) < _MAX_TRIES:
            self.unclosed.append((index, closer))

    def has_extra(self, index: int) -> None:
        if len(self.overclosed) < _MAX_TRIES:
            self.overclosed.append(index)


def _analyse(tokens: _Tokens, most: int = sys.maxsize) -> _Analysis:
    """Give up once the penalty is over `most`."""
    checkpoint()
    analysis, brackets, columns = _Analysis(), tokens.brackets, tokens.columns
    opened = array("i")
    closed = -1  # The opener of the list that the last token ended, if it did.
    for index, (bracket, starts_line) in enumerate(zip(brackets, tokens.starts_line, strict=True)):
        opens = bracket in _CLOSER_OF
        if starts_line and (opens or not bracket):
            if opened and columns[index] <= columns[opened[-1]]:
                analysis.lacks(index, _CLOSER_OF[brackets[opened[-1]]])
                analysis.penalty += 1
            elif closed >= 0 and columns[index] > columns[closed]:
                analysis.has_extra(index - 1)
                analysis.penalty += 1
            if analysis.penalty > most:
                return analysis
        closed = -1
        if opens:
            opened.append(index)
        elif bracket:
            closed = opened.pop() if opened else -1
            if closed < 0 or _CLOSER_OF[brackets[closed]] != bracket:
                analysis.has_extra(index)
                analysis.penalty += _MISMATCH
                if closed >= 0:
                    analysis.lacks(index, _CLOSER_OF[brackets[closed]])
    if opened:
        analysis.unclosed.append((len(brackets), _CLOSER_OF[brackets[opened[-1]]]))
    return analysis
