"""A tool's answer, and how it is fitted into one block of bounded text."""

import re
from collections import Counter
from dataclasses import dataclass, field

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.jobs.texts import TextStore
from swank_bridge.protocol.records import Picture
from swank_bridge.surrogates import scrub

_NOTES_CHARACTERS = 1_500
_HEAD_LINES, _TAIL_LINES = 150, 50  # Of a cut text: some clients count lines too.
_HEADING = 16  # Room for a line such as [stdout].
_CUT_LINE = 120  # Room for the line that announces a cut.

ALL_JOBS = 0  # For `Reply.job`.


@dataclass
class Reply:
    body: str
    is_error: bool = False
    output: dict[str, str] = field(default_factory=dict)  # Goes first, a section for each key.
    remarks: list[str] = field(default_factory=list)  # Lines that go after the body.
    requests: str = ""  # From the person. They go after the body, and are never cut.
    pictures: list[Picture] = field(default_factory=list)
    job: int | None = None  # The job that it is about, which then needs no reminder.

    @classmethod
    def failure(cls, error: BridgeError) -> "Reply":
        return cls(str(error), is_error=True)

    def fit(self, notes: list[str], store: TextStore) -> str:
        """Return the whole text. What does not fit is stored, and the cut gives its handle."""
        if (
            not (notes or self.output or self.remarks or self.requests)
            and len(self.body) < limits.REPLY_CHARACTERS - _HEADING
        ):
            return scrub(self.body)
        lines = [*self.remarks, *(f"[note] {note}" for note in notes)]
        ending = cut("\n".join(lines), _NOTES_CHARACTERS, store)
        ending = "\n".join(filter(None, [self.requests, ending]))
        # A text may have millions of characters, so it is not copied for the sake of trimming it.
        sections = {name: text for name, text in self.output.items() if text and not text.isspace()}
        room = limits.REPLY_CHARACTERS - len(ending) - _HEADING * (len(sections) + 1)
        *shares, body_share = _share(room, [*map(len, sections.values()), len(self.body)])
        parts = [
            f"[{name}]\n" + cut(text, share, store).strip("\r\n")
            for (name, text), share in zip(sections.items(), shares, strict=True)
        ]
        parts += [cut(self.body, body_share, store), ending]
        return scrub("\n".join(part for part in parts if part))


def _share(room: int, sizes: list[int]) -> list[int]:
    """Divide `room` equally, except that what a short text leaves goes to the others."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], room // (len(sizes) - done))
        room -= shares[index]
    return shares


def cut(text: str, room: int, store: TextStore) -> str:
    """Return `text`, or its head and tail around a line that says where the rest is."""
    if len(text) <= room:
        return text
    kept = max(room - _CUT_LINE, 0)
    head, tail = text[: kept * 2 // 3], text[len(text) - kept // 3 :]
    head = "\n".join(head.split("\n")[:_HEAD_LINES])
    tail = "\n".join(tail.split("\n")[-_TAIL_LINES:])
    if 0 < (line_end := head.rfind("\n")) > len(head) - 200:
        head = head[:line_end]
    if 0 <= (line_start := tail.find("\n")) < 200:
        tail = tail[line_start + 1 :]
    return (
        f"{head}\n[cut {len(text) - len(head) - len(tail):,} of {len(text):,} characters: "
        f"lisp_output handle={store.put(text)} offset={len(head)}]\n{tail}"
    )


def fold_repeats(text: str) -> str:
    """Give each line once, with a count. Indented lines belong to the one above them."""
    counts = Counter(re.split(r"\n(?=\S)", text.rstrip("\n")))
    if max(counts.values()) == 1:
        return text
    return "\n".join(f"{one} ({n:,} times)" if n > 1 else one for one, n in counts.items())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def shorten(text: str, length: int) -> str:
    """Return `text` on one line of at most `length` characters."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else f"{line[: length - 3]}..."
