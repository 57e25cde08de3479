"""What can come of a request."""

import codecs
import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any

from swank_bridge.errors import BridgeError
from swank_bridge.surrogates import scrub

BODY_BYTES = 8_000_000

# Python knows these, but they take quadratic time or make lone surrogates, which MCP cannot carry.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "utf-7")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Absent(BridgeError):
    """Nothing listens, so the request had no effect."""


class Refusal(BridgeError):
    """The backend's own report of a failure, in the form that lisply-mcp's users know."""

    def __init__(self, message: str) -> None:
        super().__init__("lisp-error", message)

    def __str__(self) -> str:
        return f"Error: {self.message}"


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]  # By names in lower case.
    url: str
    body: bytes
    whole: bool = True  # If not, `body` is the first BODY_BYTES.

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def text(self) -> str:
        named = re.search(r'charset="?([\w-]+)', self.headers.get("content-type", ""), re.I)
        with contextlib.suppress(LookupError, UnicodeError):
            if named and codecs.lookup(named[1]).name not in _NOT_CHARSETS:
                return self.body.decode(named[1], "replace")
        return self.body.decode(errors="replace")

    @property
    def is_binary(self) -> bool:
        text = self.text[:4_000]
        hardly_text = "\0" in text or text.count("\ufffd") * 10 > len(text)
        return hardly_text or (self.media_type.startswith("image/") and "<" not in text[:3])

    def json_object(self) -> dict[str, Any] | None:
        text = self.text
        try:
            found = json.loads(text, strict=False)
            if _ESCAPED_SURROGATE.search(text):
                found = json.loads(scrub(json.dumps(found, ensure_ascii=False)))
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) else None

    def summary(self) -> str:
        return f"HTTP {self.status} and {self.text[:200]!r}"
