"""Text that is too long for a reply, kept in bounded memory."""

import itertools
import sys
from collections import deque

from swank_bridge import limits
from swank_bridge.errors import BridgeError


class Transcript:
    """A growing text that keeps its start and its end, and counts what fell between."""

    def __init__(self, head: int = limits.TEXT_HEAD_CHARACTERS) -> None:
        self.length = 0  # Of all that was ever added.
        self._room = head
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._tail_length = 0
        self._dropped = 0

    def add(self, text: str) -> None:
        self.length += len(text)
        if self._room:
            self._head.append(text[: self._room])
            text = text[self._room :]
            self._room -= len(self._head[-1])
        if text:
            self._tail.append(text)
            self._tail_length += len(text)
        while self._tail and self._tail_length - len(self._tail[0]) >= limits.TEXT_TAIL_CHARACTERS:
            lost = len(self._tail.popleft())
            self._tail_length -= lost
            self._dropped += lost

    def latest(self) -> str:
        """Return the piece that was added last."""
        pieces = self._tail or self._head
        return pieces[-1] if pieces else ""

    def text(self) -> str:
        gap = [f"\n[{self._dropped:,} characters were not kept]\n"] if self._dropped else []
        return "".join([*self._head, *gap, *self._tail])


class TextStore:
    """Texts by handle. The oldest make room for the new, but not for others of the same reply."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._size = 0
        self._unsent = 0  # How many of the newest are for the reply that is being made.
        self._numbers = itertools.count(1)

    def put(self, text: str) -> str:
        handle = f"o{next(self._numbers)}"
        self._texts[handle] = text
        self._size += sys.getsizeof(text)  # One emoji makes each character take four bytes.
        self._unsent += 1
        while len(self._texts) > self._unsent and (
            self._size > limits.STORED_BYTES or len(self._texts) > limits.STORED_TEXTS
        ):
            self._size -= sys.getsizeof(self._texts.pop(next(iter(self._texts))))
        return handle

    def end_reply(self) -> None:
        """Let the texts so far give way to later ones."""
        self._unsent = 0

    def get(self, handle: str) -> str:
        try:
            return self._texts[handle.lower()]
        except KeyError:
            newest = ", ".join(list(self._texts)[-5:])
            raise BridgeError(
                "stale-handle",
                f"No text is stored as {handle}; older ones are dropped to make room. "
                + (f"The newest are {newest}. " if newest else "")
                + "For an object's handle, use lisp_inspect.",
            ) from None
