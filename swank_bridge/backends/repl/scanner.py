"""Splits a REPL's output, however it is chunked, into text and signs (matches of its patterns)."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from swank_bridge.backends.repl.script import Script

# After these the REPL waits for us. The first of two that match at one place wins.
WAITS = ("debugger", "input", "prompt")
# Each of these begins a section, which runs to the next sign.
SECTIONS = ("error", "value", "done")
LONGEST_SIGN = 1_000


@dataclass(frozen=True)
class Sign:
    """A match of the pattern called `name`, with those of its named groups that took part."""

    name: str
    groups: dict[str, str]


Piece: TypeAlias = str | Sign


class Scanner:
    """A prompt with the random mark counts at once. Any other must be followed by a pause."""

    def __init__(self, script: Script) -> None:
        self._mark = script.mark
        patterns = script.patterns
        waits = {name: patterns[name] for name in WAITS if name in patterns}
        self._marked = {name: one for name, one in waits.items() if self._mark in one.pattern}
        self._unmarked = {name: one for name, one in waits.items() if name not in self._marked}
        self._sections = {name: patterns[name] for name in SECTIONS if name in patterns}
        # Text in which a sign may still begin. Index 0 holds the character before that text, so
        # that `^` in a pattern matches only at a real start of line.
        self._buffer = "\n"
        self._emitted = 1  # How much of it has been passed on already.

    def feed(self, text: str) -> list[Piece]:
        self._buffer += text
        pieces: list[Piece] = []
        while found := self._first(self._marked):
            pieces += self._take_prompt(*found)
        last_line = max(self._buffer.rfind("\n") + 1, len(self._buffer) - LONGEST_SIGN)
        return pieces + self._take(last_line)

    def pause(self) -> list[Piece]:
        """Handle a pause in the output: accept an unmarked prompt, or flush the partial line."""
        for name, pattern in self._unmarked.items():
            for match in pattern.finditer(self._buffer, 1):
                if match[0] and not self._buffer[match.end() :].strip(" "):
                    pieces = self._take_prompt(name, match)
                    self._buffer, self._emitted = "\n", 1
                    return pieces
        # Hold back anything that could be the start of the mark.
        for end in range(self._emitted, len(self._buffer)):
            if self._mark.startswith(self._buffer[end : end + len(self._mark)]):
                return self._emit_text(end)
        return self._emit_text(len(self._buffer))

    def finish(self) -> list[Piece]:
        return self._take(len(self._buffer))

    def _first(self, patterns: dict[str, re.Pattern[str]]) -> tuple[str, re.Match[str]] | None:
        found = [
            (name, match)
            for name, pattern in patterns.items()
            if (match := pattern.search(self._buffer, 1)) and match[0]
        ]
        return min(found, key=lambda pair: pair[1].start(), default=None)

    def _take_prompt(self, name: str, match: re.Match[str]) -> list[Piece]:
        self._buffer, rest = self._buffer[: match.start()], self._buffer[match.end() :]
        pieces = [*self.finish(), _sign(name, match)]
        self._buffer, self._emitted = f"\n{rest}", 1  # Text after a prompt counts as a new line.
        return pieces

    def _take(self, end: int) -> list[Piece]:
        """Pass on the text before `end`, and the sections that begin in it."""
        pieces: list[Piece] = []
        while (found := self._first(self._sections)) and found[1].start() < end:
            name, match = found
            pieces += [*self._emit_text(match.start()), _sign(name, match)]
            end -= self._discard(match.end())
        pieces += self._emit_text(end)
        self._discard(max(end, 1))
        return pieces

    def _emit_text(self, end: int) -> list[Piece]:
        text, self._emitted = self._buffer[self._emitted : end], max(self._emitted, end)
        return [text] if text else []

    def _discard(self, end: int) -> int:
        count = end - 1
        self._buffer, self._emitted = self._buffer[count:], max(self._emitted - count, 1)
        return count


def _sign(name: str, match: re.Match[str]) -> Sign:
    return Sign(name, {group: text for group, text in match.groupdict().items() if text})
