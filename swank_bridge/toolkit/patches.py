"""Remembering an edit, and taking it out of a text that may have changed elsewhere since."""

import bisect
import itertools
from collections.abc import Sequence

from swank_bridge.source.edits import Edit
from swank_bridge.store.entries import Hunk, Patch

_CONTEXT = 120


def _shared(one: str, other: str) -> int:
    """Return the length of what two texts both start with."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def patch_of(before: str, edit: Edit) -> Patch:
    after = edit.text
    start = _shared(before, after[: edit.start])
    tail = _shared(before[start:][::-1], after[edit.end :][::-1])
    end = len(after) - tail
    return Patch(
        lead=after[max(0, start - _CONTEXT) : start],
        old=before[start : len(before) - tail],
        new=after[start:end],
        trail=after[end : end + _CONTEXT],
    )


def amended(before: str, text: str) -> Edit:
    """Return the edit that makes `before` into `text`, which has its line endings as Emacs does."""
    if "\r" not in text and "\r\n" in before:
        text = text.replace("\n", "\r\n")
    start = _shared(before, text)
    return Edit(text, start, len(text) - _shared(before[start:][::-1], text[start:][::-1]))


def reversal(patch: Patch, text: str) -> Edit | None:
    """Return the edit that takes `patch` out of `text`, or None if it is not there just once."""
    for lead, trail in (patch.lead, patch.trail), (patch.lead, ""), ("", patch.trail), ("", ""):
        sought = lead + patch.new + trail
        if sought == text or (sought.strip() and text.count(sought) == 1):
            start = text.index(sought) + len(lead)
            rest = text[start + len(patch.new) :]
            return Edit(text[:start] + patch.old + rest, start, start + len(patch.old))
    return None


def hunks_of(before: str, after: str) -> tuple[Hunk, ...]:
    """Return each run of changed lines, between two texts that have as many lines."""
    hunks, was, now = [], 0, 0
    pairs = zip(before.split("\n"), after.split("\n"), strict=True)
    for differs, run in itertools.groupby(pairs, lambda pair: pair[0] != pair[1]):
        old, new = ("\n".join(lines) for lines in zip(*run, strict=True))
        if differs:
            lead, trail = after[max(0, now - _CONTEXT) : now], before[was + len(old) :][:_CONTEXT]
            hunks.append(Hunk(lead=lead, old=old, new=new, trail=trail, at=now))
        was, now = was + len(old) + 1, now + len(new) + 1
    return tuple(hunks)


def without_hunks(hunks: Sequence[Hunk], text: str) -> str | None:
    """Return `text` with all of `hunks` taken out, or None if one is not there."""
    for hunk in reversed(hunks):
        if text.startswith(hunk.lead + hunk.new + hunk.trail, hunk.at - len(hunk.lead)):
            text = text[: hunk.at] + hunk.old + text[hunk.at + len(hunk.new) :]
        elif edit := reversal(hunk, text):
            text = edit.text
        else:
            return None
    return text
