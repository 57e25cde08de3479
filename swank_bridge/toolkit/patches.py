"""Remembering an edit, and taking it out of a text that may have changed elsewhere since."""

import bisect

from swank_bridge.source.edits import Edit
from swank_bridge.store.entries import Patch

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
