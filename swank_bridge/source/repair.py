"""Where a parenthesis is missing or extra, going by how the text is indented.

Only unbalanced top-level forms are touched. In each, every likely place is tried, and the one
that leaves the fewest lines at odds with their indentation wins.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from swank_bridge.source.balance import find_problem
from swank_bridge.source.foreign import lex, mask
from swank_bridge.source.positions import position
from swank_bridge.source.tokens import COMMENTS, Kind, Syntax
from swank_bridge.source.tree import column

_MAX_FIXES = 40
_MAX_TRIES = 12
_MAX_DOUBTS = 10
_MISMATCH = 1_000  # Outweighs any number of oddly indented lines.
_CLOSERS = {"(": ")", "[": "]"}


class _Token(NamedTuple):
    """A token of the text, or a closing bracket inserted on trial, which has zero width."""

    char: str  # The delimiter, if it is one.
    start: int
    end: int
    column: int = 0
    starts_line: bool = False  # Whether it is the first on its line.

    @property
    def step(self) -> int:
        return 0 if not self.char else 1 if self.char in _CLOSERS else -1


@dataclass(frozen=True)
class Fix:
    offset: int
    char: str
    missing: bool  # If not, it is extra.


def find_fixes(text: str, syntax: Syntax) -> list[Fix]:
    """Return what would balance the text: nothing if it is balanced, or if no guess works."""
    if not find_problem(text, syntax):
        return []
    forms = [form for form in _forms(text, syntax) if _surplus(form)]
    total = sum(map(_surplus, forms))
    # Forms inside a wrapper such as eval-when may start in column 0, which splits it into pieces
    # whose surpluses cancel out. So first suspect the pieces that explain the whole imbalance.
    culprits = [form for form in forms if _surplus(form) == total]
    culprits.sort(key=lambda form: not text.startswith("(def", form[0].start))
    for suspects in [*([form] for form in culprits[:_MAX_TRIES]), forms]:
        if sum(abs(_surplus(form)) for form in suspects) <= _MAX_FIXES:
            fixes = [fix for form in suspects for fix in _fixes_for(form)]
            if not find_problem(apply_fixes(text, fixes), syntax):
                return fixes
    return []


def apply_fixes(text: str, fixes: list[Fix]) -> str:
    for fix in reversed(fixes):
        before, after = text[: fix.offset], text[fix.offset :]
        text = before + fix.char + after if fix.missing else before + after[1:]
    return text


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
    for form in _forms(text, syntax):
        defines = text.startswith("(def", form[0].start)
        if depth == 0:
            in_definition = defines
        elif defines and in_definition:
            return position(text, form[0].start)[0]
        depth += _surplus(form)
    return None


def cannot_tell(text: str, syntax: Syntax) -> str | None:
    """Name the forms of a readable text that only their own reader syntax could balance."""
    if not (doubts := mask(text, syntax).doubts):
        return None
    lines = ["Cannot tell whether these forms are balanced: they have reader syntax of their own."]
    for doubt in sorted(doubts, key=lambda one: not one.suspect)[:_MAX_DOUBTS]:
        verdict = ", and probably unbalanced" * doubt.suspect
        line = position(text, doubt.start)[0]
        lines.append(f"  line {line}, with {doubt.marker}{verdict}: {_line(text, doubt.start)}")
    if len(doubts) > _MAX_DOUBTS:
        lines.append(f"  and {len(doubts) - _MAX_DOUBTS} more")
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


def _forms(text: str, syntax: Syntax) -> list[list[_Token]]:
    """Split the tokens into probable top-level forms, at each list that opens in column 0."""
    forms: list[list[_Token]] = []
    last_end = origin = 0  # `origin` is where column 0 would be if the line had no tabs.
    for kind, start, end in lex(text, syntax):
        if kind in COMMENTS:
            continue
        starts_line = not forms or text.find("\n", last_end, start) >= 0
        if starts_line:
            origin = start - column(text, start)
        if not forms or (starts_line and kind is Kind.OPEN and start == origin):
            forms.append([])
        char = text[start] if kind in (Kind.OPEN, Kind.CLOSE) else ""
        forms[-1].append(_Token(char, start, end, start - origin, starts_line))
        if text.find("\n", start, end) >= 0:
            origin = end - column(text, end)
        last_end = end
    return forms


def _surplus(form: list[_Token]) -> int:
    return sum(token.step for token in form)


def _fixes_for(form: list[_Token]) -> list[Fix]:
    fixes = []
    while surplus := _surplus(form):
        analysis = _analyse(form)
        trials: list[tuple[list[_Token], Fix]] = []
        if surplus > 0:
            for index, char in [*analysis.unclosed[:_MAX_TRIES], analysis.unclosed[-1]]:
                at = form[index - 1].end
                trial = [*form[:index], _Token(char, at, at), *form[index:]]
                trials.append((trial, Fix(at, char, missing=True)))
        else:
            for index in analysis.overclosed[:_MAX_TRIES]:
                fix = Fix(form[index].start, form[index].char, missing=False)
                trials.append((form[:index] + form[index + 1 :], fix))
        # On a tie take the last trial, which changes the structure least.
        form, fix = min(reversed(trials), key=lambda trial: _analyse(trial[0]).penalty)
        fixes.append(fix)
    return sorted(fixes, key=lambda fix: fix.offset)


@dataclass
class _Analysis:
    unclosed: list[tuple[int, str]]  # Before which tokens a closer seems to be missing.
    overclosed: list[int]  # Which closers seem to be extra.
    penalty: int = 0


def _analyse(form: list[_Token]) -> _Analysis:
    analysis = _Analysis([], [])
    opened: list[_Token] = []
    closed: _Token | None = None  # The opener of the list that the last token ended.
    for index, token in enumerate(form):
        if token.starts_line and token.step >= 0:
            if opened and token.column <= opened[-1].column:
                analysis.unclosed.append((index, _CLOSERS[opened[-1].char]))
                analysis.penalty += 1
            elif closed and token.column > closed.column:
                analysis.overclosed.append(index - 1)
                analysis.penalty += 1
        closed = None
        if token.step > 0:
            opened.append(token)
        elif token.step < 0:
            closed = opened.pop() if opened else None
            if closed is None or _CLOSERS[closed.char] != token.char:
                analysis.overclosed.append(index)
                analysis.penalty += _MISMATCH
                if closed:
                    analysis.unclosed.append((index, _CLOSERS[closed.char]))
    if opened:
        analysis.unclosed.append((len(form), _CLOSERS[opened[-1].char]))
    return analysis
