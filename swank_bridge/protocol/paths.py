"""File names, where the Lisp sees the same files under other names than we do."""

import os
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class PathMap:
    pairs: tuple[tuple[str, str], ...] = ()  # A folder here, and its name in the image.

    def to_image(self, name: str) -> str:
        return _moved(name, self.pairs, os.sep, "/")

    def to_host(self, name: str) -> str:
        return _moved(name, tuple((there, here) for here, there in self.pairs), "/", os.sep)

    def in_prose(self, text: str) -> str:
        """Return a text from the image with our name for each file that it mentions."""
        if not self.pairs:
            return text
        return re.sub(r"(?<!\S)/\S+", lambda name: self.to_host(name[0]), text)


SAME_PATHS = PathMap()


def _moved(name: str, pairs: tuple[tuple[str, str], ...], old_sep: str, new_sep: str) -> str:
    for old, new in sorted(pairs, key=lambda pair: -len(pair[0])):
        if (name + old_sep).startswith((stem := old.rstrip(old_sep)) + old_sep):
            return new.rstrip(new_sep) + name[len(stem) :].replace(old_sep, new_sep) or new_sep
    return name
