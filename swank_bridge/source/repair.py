"""Where a parenthesis is missing or extra, going by how the text is indented.

Only unbalanced top-level forms are touched. In each, every likely place is tried, and the one
that leaves the fewest lines at odds with their indentation wins.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from swank_bridge.source.balance import find_problem
from swank_bridge.source.positions import position
from swank_bridge.source.tokens import Kind, Syntax, tokenize
from swank_bridge.source.tree import COMMENTS, column

_MOST_FIXES = 40
_MOST_TRIES = 12
_MISMATCH = 1_000  # Outweighs any number of oddly indented lines.
_CLOSERS = {"(": ")", "[": "]"}


class _Mark(NamedTuple):
    """A token, or a closer that is being tried, which has no width."""

    char: str  # The delimiter, if it is one.
    start: int
    end: int
    column: int = 0
    leads: bool = False  # Whether it is the first on its line.

    @property
    def step(self) -> int:
        return 0 if not self.char else 1 if self.char in _CLOSERS else -1


@dataclass(frozen=True)
class Fix:
    offset: int
    char: str
    missing: bool  # If not, it is extra.


def find_fixes(text: str, syntax: Syntax) -> list[Fix]:
    """Return what would balance the text: nothing if it is balanced, or beyond guessing."""
    if not find_problem(text, syntax):
        return []
    forms = [form for form in _forms(text, syntax) if _surplus(form)]
    total = sum(map(_surplus, forms))
    # Forms in a wrapper may start at the margin. The wrapper and its end then cancel out.
    culprits = [form for form in forms if _surplus(form) == total]
    culprits.sort(key=lambda form: not text.startswith("(def", form[0].start))
    for suspects in [*([form] for form in culprits[:_MOST_TRIES]), forms]:
        if sum(abs(_surplus(form)) for form in suspects) <= _MOST_FIXES:
            fixes = [fix for form in suspects for fix in _mend(form)]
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
    if not guesses and (start := _runaway_string(text, syntax)) is not None:
        line = position(text, start)[0]
        lines.append(
            f"The string that starts on line {line} may lack its end: {_line(text, start)}"
        )
    return "\n".join(lines)


def swallowed_definition(text: str, syntax: Syntax) -> int | None:
    """Return the line of a definition at the margin that is nevertheless inside another."""
    depth, in_definition = 0, False
    for form in _forms(text, syntax):
        defines = text.startswith("(def", form[0].start)
        if depth == 0:
            in_definition = defines
        elif defines and in_definition:
            return position(text, form[0].start)[0]
        depth += _surplus(form)
    return None


def _line(text: str, offset: int) -> str:
    start = max(text.rfind("\n", 0, offset) + 1, offset - 120)
    return text[start : offset + 120].partition("\n")[0].strip()


def _runaway_string(text: str, syntax: Syntax) -> int | None:
    """A string that lacks its end runs over a line, up to where the next one should begin."""
    for kind, start, end in tokenize(text, syntax):
        spans_lines = kind is Kind.STRING and "\n" in text[start:end]
        if spans_lines and (
            "\n(def" in text[start:end] or re.match(r"[^\s)]", text[end : end + 1])
        ):
            return start
    return None


def _forms(text: str, syntax: Syntax) -> list[list[_Mark]]:
    """Divide the tokens where a list opens at the margin."""
    forms: list[list[_Mark]] = []
    last_end = origin = 0  # `origin` is where column 0 would be if the line had no tabs.
    for kind, start, end in tokenize(text, syntax):
        if kind in COMMENTS:
            continue
        leads = not forms or text.find("\n", last_end, start) >= 0
        if leads:
            origin = start - column(text, start)
        if not forms or (leads and kind is Kind.OPEN and start == origin):
            forms.append([])
        char = text[start] if kind in (Kind.OPEN, Kind.CLOSE) else ""
        forms[-1].append(_Mark(char, start, end, start - origin, leads))
        if text.find("\n", start, end) >= 0:
            origin = end - column(text, end)
        last_end = end
    return forms


def _surplus(form: list[_Mark]) -> int:
    return sum(mark.step for mark in form)


def _mend(form: list[_Mark]) -> list[Fix]:
    fixes = []
    while surplus := _surplus(form):
        survey = _survey(form)
        trials: list[tuple[list[_Mark], Fix]] = []
        if surplus > 0:
            for index, char in [*survey.unclosed[:_MOST_TRIES], survey.unclosed[-1]]:
                at = form[index - 1].end
                trial = [*form[:index], _Mark(char, at, at), *form[index:]]
                trials.append((trial, Fix(at, char, missing=True)))
        else:
            for index in survey.overclosed[:_MOST_TRIES]:
                fix = Fix(form[index].start, form[index].char, missing=False)
                trials.append((form[:index] + form[index + 1 :], fix))
        # Of equals, the last changes the structure least.
        form, fix = min(reversed(trials), key=lambda trial: _survey(trial[0]).oddness)
        fixes.append(fix)
    return sorted(fixes, key=lambda fix: fix.offset)


@dataclass
class _Survey:
    unclosed: list[tuple[int, str]]  # Before which marks a closer seems to be missing.
    overclosed: list[int]  # Which closers seem to be extra.
    oddness: int = 0


def _survey(form: list[_Mark]) -> _Survey:
    survey = _Survey([], [])
    opened: list[_Mark] = []
    closed: _Mark | None = None  # The opener of the list that the last mark ended.
    for index, mark in enumerate(form):
        if mark.leads and mark.step >= 0:
            if opened and mark.column <= opened[-1].column:
                survey.unclosed.append((index, _CLOSERS[opened[-1].char]))
                survey.oddness += 1
            elif closed and mark.column > closed.column:
                survey.overclosed.append(index - 1)
                survey.oddness += 1
        closed = None
        if mark.step > 0:
            opened.append(mark)
        elif mark.step < 0:
            closed = opened.pop() if opened else None
            if closed is None or _CLOSERS[closed.char] != mark.char:
                survey.overclosed.append(index)
                survey.oddness += _MISMATCH
                if closed:
                    survey.unclosed.append((index, _CLOSERS[closed.char]))
    if opened:
        survey.unclosed.append((len(form), _CLOSERS[opened[-1].char]))
    return survey
