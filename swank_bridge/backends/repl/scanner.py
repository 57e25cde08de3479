"""Cutting what a REPL prints into text and signs, however it is split on the way."""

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
    """A prompt that holds the mark is believed at once. Any other must be the last thing said."""

    def __init__(self, script: Script) -> None:
        self._mark = script.mark
        patterns = script.patterns
        waits = {name: patterns[name] for name in WAITS if name in patterns}
        self._sure = {name: one for name, one in waits.items() if self._mark in one.pattern}
        self._unsure = {name: one for name, one in waits.items() if name not in self._sure}
        self._sections = {name: patterns[name] for name in SECTIONS if name in patterns}
        # The text that a sign may yet begin in, behind one character that tells `^` where it is.
        self._held = "\n"
        self._told = 1  # How much of it has been passed on already.

    def feed(self, text: str) -> list[Piece]:
        self._held += text
        pieces: list[Piece] = []
        while found := self._first(self._sure):
            pieces += self._take_wait(*found)
        last_line = max(self._held.rfind("\n") + 1, len(self._held) - LONGEST_SIGN)
        return pieces + self._take(last_line)

    def pause(self) -> list[Piece]:
        """Take note that nothing has come for a while."""
        for name, pattern in self._unsure.items():
            for match in pattern.finditer(self._held, 1):
                if match[0] and not self._held[match.end() :].strip(" "):
                    pieces = self._take_wait(name, match)
                    self._held, self._told = "\n", 1
                    return pieces
        # Show the unfinished line, short of anything that may grow into a marked sign.
        for end in range(self._told, len(self._held)):
            if self._mark.startswith(self._held[end : end + len(self._mark)]):
                return self._tell(end)
        return self._tell(len(self._held))

    def finish(self) -> list[Piece]:
        return self._take(len(self._held))

    def _first(self, patterns: dict[str, re.Pattern[str]]) -> tuple[str, re.Match[str]] | None:
        found = [
            (name, match)
            for name, pattern in patterns.items()
            if (match := pattern.search(self._held, 1)) and match[0]
        ]
        return min(found, key=lambda pair: pair[1].start(), default=None)

    def _take_wait(self, name: str, match: re.Match[str]) -> list[Piece]:
        self._held, rest = self._held[: match.start()], self._held[match.end() :]
        pieces = [*self.finish(), _sign(name, match)]
        self._held, self._told = f"\n{rest}", 1  # What follows an answer begins a line.
        return pieces

    def _take(self, end: int) -> list[Piece]:
        """Pass on the text before `end`, and the sections that begin in it."""
        pieces: list[Piece] = []
        while (found := self._first(self._sections)) and found[1].start() < end:
            name, match = found
            pieces += [*self._tell(match.start()), _sign(name, match)]
            end -= self._forget(match.end())
        pieces += self._tell(end)
        self._forget(max(end, 1))
        return pieces

    def _tell(self, end: int) -> list[Piece]:
        text, self._told = self._held[self._told : end], max(self._told, end)
        return [text] if text else []

    def _forget(self, end: int) -> int:
        count = end - 1
        self._held, self._told = self._held[count:], max(self._told - count, 1)
        return count


def _sign(name: str, match: re.Match[str]) -> Sign:
    return Sign(name, {group: text for group, text in match.groupdict().items() if text})
