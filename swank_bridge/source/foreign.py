"""Common Lisp text that uses reader syntax of its own, made readable by the standard tokenizer.

A form with such syntax is read in several ways, and the reading that ends where the layout says
that a form ends is taken. If none does, the form is opaque up to the next list in column 0.
What was skipped is masked as a string of the same length, so that offsets hold in both texts.
"""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

from swank_bridge.source.cancelling import checkpoint, scan
from swank_bridge.source.changes import Replacement, spliced
from swank_bridge.source.literals import literal_end
from swank_bridge.source.recent import remembered
from swank_bridge.source.tokens import (
    COMMENTS,
    COMMON_LISP,
    WHITESPACE,
    Kind,
    Syntax,
    Token,
    tokenize,
)

_DISPATCH = r"#(?:<<|[Rr]|[0-9]*+[^\s0-9\\'()*:.=#+|<BbOoXxRrCcAaSsPp-])"
_BEFORE_A_FORM = re.compile(r"#[_$]\w|#[0-9]*+[^\s\"][(\"]")
_BRACKETS = "[{«“"
_PUNCTUATION = "$~!?^%"
_DECLARED = re.compile(r"macro-char(?:acter)?\s+#\\([^\w\s()\"';#`,|\\])", re.IGNORECASE)
_SWITCH = re.compile(
    r"\((?:[\w.-]++::?)?(?:in-readtable|use-syntax|set[fq]\s+\*readtable\*"
    r"|set-(?:dispatch-)?macro-character|(?:file-)?enable-[\w-]*?(?:syntax|reader|literal))",
    re.IGNORECASE,
)
_NEXT_FORM = re.compile(r"^(?:\(|#[+-]|@\w)", re.MULTILINE)
_LAST_CLOSER = re.compile(r".*\)(?=[ \t\r]*+(?:;[^()]*+)?$)|.*?\)(?=[ \t]++;)")
_GAP = re.compile(r"(?:[ \t\r\f]*+(?:;[^\n]*+)?(?:\n|\Z))++([ \t]*+)")
_LIKENESS = len("(def")  # A form in column 0 is not inside another that begins like it.
_STEPS_PER_CHARACTER = 20  # Guessing may rescan the text, and must stay linear.
_STEPS_PER_FAILED_GUESS = 2_000
_STRETCH = 10_000  # Tokens or characters that are handled at once. No other thread runs meanwhile.
MAX_DOUBTS = 10


class _Odds(IntEnum):
    """How likely a marker is to start text that is not made of Lisp's tokens."""

    NONE = 0  # No marker is this likely, so a reading that asks for it is the standard one.
    LIKELY = 1  # As #?r/ or #>END.
    POSSIBLE = 2  # A macro character that the text itself sets.
    UNLIKELY = 3  # As #L(, #_name or [, which mostly read ordinary forms.


@dataclass(frozen=True)
class Doubt:
    """A form that is not balanced by the standard syntax, but may be by its own."""

    start: int
    marker: str  # How the unknown syntax begins.
    suspect: bool = False  # Each literal's end was found, and still it does not balance.


@dataclass(frozen=True)
class Masked:
    text: str
    doubts: tuple[Doubt, ...] = ()  # The first few that are suspect, and that are not.
    doubt_count: int = 0


def mask(text: str, syntax: Syntax, context: str | None = None) -> Masked:
    """Hide the text's own syntax. `context` is the file that it is to be a part of."""
    if syntax is not COMMON_LISP:
        return Masked(text)
    return _masked(text, *_markers(text if context is None else context))


def lex(text: str, syntax: Syntax, at: int = 0) -> Iterator[Token]:
    """Tokenize, giving each stretch of unknown syntax as a string."""
    return tokenize(mask(text, syntax).text, syntax, at)


def has_own_syntax(text: str) -> bool:
    """Whether Common Lisp text changes the readtable, or uses a # syntax that is not standard."""
    dispatch = re.compile(_DISPATCH)
    return bool(_SWITCH.search(text)) or any(
        dispatch.match(text, start) for _, start, _ in tokenize(text)
    )


@remembered
def _markers(context: str) -> tuple[re.Pattern[str], str]:
    """Return what may start unknown syntax in a file, and the macro characters that it sets."""
    declared = "".join(sorted({found[1] for found in scan(_DECLARED, context)}))
    characters = _BRACKETS + declared + _PUNCTUATION * any(scan(_SWITCH, context))
    return re.compile(f"{_DISPATCH}|[{re.escape(characters)}]"), declared


@remembered
def _masked(text: str, marker: re.Pattern[str], declared: str) -> Masked:
    at = 0 if any(scan(marker, text)) else len(text)
    while tokens := _unmarked(marker.pattern).match(text, at):
        at = tokens.end()
        checkpoint()
    return Masked(text) if at == len(text) else _Reader(text, marker, declared).read()


@lru_cache(maxsize=8)
def _unmarked(marker: str) -> re.Pattern[str]:
    """Match tokens that start with no marker. Nested comments are beyond a regular expression."""
    token = re.sub(r"\(\?P<\w+>", "(?:", COMMON_LISP.token.pattern)
    return re.compile(rf"(?:[{WHITESPACE}]++|(?!{marker}|#\|){token}){{1,{_STRETCH}}}+", re.DOTALL)


@dataclass
class _Reading:
    end: int = 0  # It stays 0 if the form does not end properly when it is read this way.
    depth: int = 0  # How many enclosing lists are then still open.
    literals: "array[int]" = field(default_factory=lambda: array("i"))  # Starts and ends.
    unexplained: bool = False  # Whether it passed a marker that may start anything.


class _Reader:
    def __init__(self, text: str, marker: re.Pattern[str], declared: str) -> None:
        self._text, self._marker, self._declared = text, marker, declared
        self._steps = _STEPS_PER_CHARACTER * len(text) + 100 * _STEPS_PER_FAILED_GUESS
        self._hidden = array("i")  # Starts and ends.
        self._doubts: list[Doubt] = []
        self._doubt_counts = {True: 0, False: 0}  # By whether they are suspect.
        self._likeness = ""  # How the current top-level form begins.

    def read(self) -> Masked:
        at = depth = 0
        while self._steps > 0 and (found := self._next_marked_form(at, depth)):
            at, depth = self._read_form(*found)
        masked = spliced(self._text, self._strings()) if self._hidden else self._text
        return Masked(masked, tuple(self._doubts), sum(self._doubt_counts.values()))

    def _strings(self) -> Iterator[Replacement]:
        edges = iter(self._hidden)
        for start, end in zip(edges, edges, strict=True):
            yield Replacement(start, start + 1, '"')
            for at in range(start + 1, end - 1, _STRETCH):
                stop = min(at + _STRETCH, end - 1)
                yield Replacement(at, stop, re.sub(r"\S", "x", self._text[at:stop]))
            yield Replacement(end - 1, end, '"')

    def _doubt(self, doubt: Doubt) -> None:
        self._doubt_counts[doubt.suspect] += 1
        if self._doubt_counts[doubt.suspect] <= MAX_DOUBTS:
            self._doubts.append(doubt)

    def _odds(self, at: int) -> _Odds:
        if not self._marker.match(self._text, at):
            return _Odds.NONE
        if self._text[at] == "#":
            return _Odds.UNLIKELY if _BEFORE_A_FORM.match(self._text, at) else _Odds.LIKELY
        return _Odds.POSSIBLE if self._text[at] in self._declared else _Odds.UNLIKELY

    def _next_marked_form(self, at: int, depth: int) -> tuple[int, int, int] | None:
        """Return where the form with the next marker starts, its depth, and the marker's place."""
        form, outer = None, depth
        for kind, start, _ in tokenize(self._text, COMMON_LISP, at):
            at_margin = kind is Kind.OPEN and self._text[start - 1] == "\n"
            if not depth or (at_margin and self._text.startswith(self._likeness, start)):
                depth, self._likeness = 0, self._text[start : start + _LIKENESS]
            if not depth or at_margin:
                form, outer = start, depth
            if self._marker.match(self._text, start):
                return (start, depth, start) if form is None else (form, outer, start)
            depth = max(depth + (kind is Kind.OPEN) - (kind is Kind.CLOSE), 0)
        return None

    def _read_form(self, start: int, depth: int, marker: int) -> tuple[int, int]:
        """Settle how one form is read. Return where to go on, and the depth there."""
        standard = self._try(start, depth, marker, _Odds.NONE)
        if standard.end and not standard.unexplained:
            return standard.end, standard.depth
        guessed = self._try(start, depth, marker, _Odds.LIKELY)
        eager = self._try(start, depth, marker, _Odds.UNLIKELY)
        name = self._text[marker : marker + 1 + (self._text[marker] == "#")]
        if ended := [one for one in (guessed, standard, eager) if one.end]:
            best = min(ended, key=lambda one: one.end)
            self._hidden += best.literals
            if standard.end != best.end:
                self._doubt(Doubt(start, name))
            return best.end, best.depth
        if standard.unexplained and (opaque := self._opaque_end(marker)):
            self._hide_form(start, marker, opaque)
            self._doubt(Doubt(start, name, suspect=not eager.unexplained))
            return opaque, depth
        return self._skip(start, depth, marker)

    def _try(self, start: int, outer: int, marker: int, trusted: _Odds) -> _Reading:
        """Read from `start`, taking markers with the odds `trusted` or better for literals."""
        text, reading, depth = self._text, _Reading(), outer
        sibling = "\n" + text[start : start + _LIKENESS]
        margin = len(text[max(start - 200, 0) : start].rpartition("\n")[2])
        tokens = tokenize(text, COMMON_LISP, start)
        while self._steps > 0 and (token := next(tokens, None)):
            kind, at, end = token
            self._steps -= end - at
            if odds := self._odds(at):
                if odds <= trusted and (literal := self._literal_end(at)):
                    reading.literals.extend((at, literal))
                    kind, end, tokens = Kind.STRING, literal, tokenize(text, COMMON_LISP, literal)
                else:
                    reading.unexplained |= odds is not _Odds.UNLIKELY
            elif at > marker and (
                text.startswith(sibling, at - 1)
                or (reading.unexplained and text.find(sibling, at, end) >= 0)
            ):
                break
            depth += (kind is Kind.OPEN) - (kind is Kind.CLOSE)
            if depth < 0 or kind is Kind.UNFINISHED:
                break
            if depth <= outer and end > marker and kind not in (Kind.PREFIX, *COMMENTS):
                gap = _GAP.match(text, end)
                if gap and (len(gap[1]) <= margin or not reading.unexplained):
                    reading.end, reading.depth = end, depth
                    break
        return reading

    def _literal_end(self, at: int) -> int | None:
        end = literal_end(self._text, at)
        self._steps -= end - at if end else _STEPS_PER_FAILED_GUESS
        return end

    def _opaque_end(self, marker: int) -> int | None:
        """Return the end of the last line of code, ending in a ), before a form in column 0."""
        text, at = self._text, marker
        while at < len(text) and self._steps > 0:
            following = _NEXT_FORM.search(text, at + 1)
            stop = following.start() if following else len(text)
            self._steps -= stop - at
            end = _code_end(text[at:stop])
            if end is not None and at + end > marker + 2:
                return at + end
            at = stop
        return None

    def _hide_form(self, start: int, marker: int, end: int) -> None:
        """Leave the list and its whole elements before the marker, which name the form."""
        if self._text[start] != "(":
            self._hidden.extend((start, end))
            return
        kept, depth = start + 1, 0
        for kind, at, after in tokenize(self._text, COMMON_LISP, start):
            if at >= marker:
                break
            depth += (kind is Kind.OPEN) - (kind is Kind.CLOSE)
            if depth == 1 and kind not in (Kind.PREFIX, *COMMENTS):
                kept = after
        self._hidden.extend((kept, end - 1))

    def _skip(self, start: int, depth: int, marker: int) -> tuple[int, int]:
        """Leave an unbalanced form as it is, and go on at the next list in column 0."""
        for kind, at, _ in tokenize(self._text, COMMON_LISP, start):
            if at > marker and kind is Kind.OPEN and self._text[at - 1] == "\n":
                return at, depth
            depth = max(depth + (kind is Kind.OPEN) - (kind is Kind.CLOSE), 0)
        return len(self._text), depth


def _code_end(text: str) -> int | None:
    """Return where the ) is that ends the text's code, if one does, leaving out comments."""
    end = len(text)
    while True:
        while end and text[end - 1].isspace():
            end -= 1
        start = text.rfind("\n", 0, end) + 1
        if text.endswith("|#", 0, end) and (opener := text.rfind("\n#|", 0, end)) >= 0:
            end = opener
        elif start and text[start:end].lstrip().startswith(";"):
            end = start
        else:
            closer = _LAST_CLOSER.match(text[start:end])
            return start + closer.end() if closer else None
