"""File names, where the Lisp sees the same files under other names than we do."""

import re
from dataclasses import dataclass
from typing import Any

from swank_bridge.wire import Keyword

_NAMES = {"file", "project"}
# Fields whose text may hold names. What the agent's code prints or returns is never touched.
_PROSE = {"warnings", "text", "broken"}
_VERBATIM = {"values"}


@dataclass(frozen=True)
class PathMap:
    pairs: tuple[tuple[str, str], ...] = ()  # A folder here, and its name in the image.

    def to_image(self, name: str) -> str:
        return _moved(name, self.pairs)

    def to_host(self, name: str) -> str:
        return _moved(name, tuple((there, here) for here, there in self.pairs))

    def arguments(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return an operation's arguments as the image needs them."""
        return {
            key: self.to_image(value) if key in _NAMES and isinstance(value, str) else value
            for key, value in fields.items()
        }

    def message(self, items: Any, field: str = "") -> Any:
        """Return a runtime's message, or a part of one, with our names in it."""
        if not self.pairs or field in _VERBATIM:
            return items
        if isinstance(items, str):
            if field in _PROSE:
                return re.sub(r"(?<!\S)/\S+", lambda name: self.to_host(name[0]), items)
            return self.to_host(items) if field in _NAMES else items
        if not isinstance(items, list):
            return items
        return [
            self.message(item, before.name if isinstance(before, Keyword) else field)
            for before, item in zip([None, *items], items, strict=False)
        ]


def _moved(name: str, pairs: tuple[tuple[str, str], ...]) -> str:
    for old, new in sorted(pairs, key=lambda pair: -len(pair[0])):
        if f"{name}/".startswith(f"{old.rstrip('/')}/"):
            return new.rstrip("/") + name[len(old.rstrip("/")) :] or "/"
    return name
