"""A source file's bytes as text, and back, in the encoding that it was saved in."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.source.dialects import EMACS_LISP
from swank_bridge.source.tokens import COMMON_LISP, Syntax

DIALECTS = {
    **dict.fromkeys((".lisp", ".lsp", ".cl", ".asd", ".gdl", ".gendl"), "common-lisp"),
    ".el": "emacs-lisp",
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CODING_LINE = re.compile(rb"-\*-.*\b(?:en)?coding: *([\w-]+?)(?:-unix|-dos)?(?![\w-])")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    text: str  # With its line endings as they are.
    encoding: str
    mark: bytes

    @property
    def dialect(self) -> str:
        return DIALECTS[self.path.suffix.lower()]

    @property
    def syntax(self) -> Syntax:
        return EMACS_LISP if self.dialect == "emacs-lisp" else COMMON_LISP

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise BridgeError(
                "bad-argument",
                f"{self.path} is in {self.encoding}, which has no {text[error.start]!a}. "
                "Write the character by its code, or convert the file to UTF-8.",
            ) from None


def decode(path: Path, data: bytes) -> SourceFile:
    """Decode with the first encoding that round-trips the bytes. Latin-1 always does."""
    mark = next((one for one in _BYTE_ORDER_MARKS if data.startswith(one)), b"")
    data = data[len(mark) :]
    declared = _CODING_LINE.search(b"\n".join(data[:1_000].split(b"\n")[:2]))
    first = _BYTE_ORDER_MARKS.get(mark) or (declared[1].decode() if declared else "utf-8")
    encoding = next(one for one in (first, "utf-8", "latin-1") if _round_trips(one, data))
    text = data.decode(encoding)
    if "\0" in text[:4]:
        raise BridgeError("bad-argument", f"{path} is not text that we know. Save it as UTF-8.")
    if "\n" not in text and "\r" in text.rstrip():
        raise BridgeError("bad-argument", f"{path} ends its lines with CR. Convert them to LF.")
    return SourceFile(path, text, encoding, mark)


def _round_trips(encoding: str, data: bytes) -> bool:
    try:
        return data.decode(encoding).encode(encoding) == data and bool("(".encode(encoding))
    except (LookupError, UnicodeError):
        return False
