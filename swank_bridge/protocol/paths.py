"""File names, where the Lisp sees the same files under other names than we do."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class PathMap:
    pairs: tuple[tuple[str, str], ...] = ()  # A folder here, and its name in the image.

    def to_image(self, name: str) -> str:
        return _moved(name, self.pairs)

    def to_host(self, name: str) -> str:
        return _moved(name, tuple((there, here) for here, there in self.pairs))

    def in_prose(self, text: str) -> str:
        """Return a text from the image with our name for each file that it mentions."""
        if not self.pairs:
            return text
        return re.sub(r"(?<!\S)/\S+", lambda name: self.to_host(name[0]), text)


SAME_PATHS = PathMap()


def _moved(name: str, pairs: tuple[tuple[str, str], ...]) -> str:
    for old, new in sorted(pairs, key=lambda pair: -len(pair[0])):
        if f"{name}/".startswith(f"{old.rstrip('/')}/"):
            return new.rstrip("/") + name[len(old.rstrip("/")) :] or "/"
    return name
