"""What can come of a request."""

import json
import re
from dataclasses import dataclass
from typing import Any

from swank_bridge.errors import BridgeError

BODY_BYTES = 8_000_000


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
        try:
            return self.body.decode(named[1] if named else "utf-8", "replace")
        except (LookupError, UnicodeError):
            return self.body.decode(errors="replace")

    @property
    def is_binary(self) -> bool:
        text = self.text[:4_000]
        hardly_text = "\0" in text or text.count("\ufffd") * 10 > len(text)
        return hardly_text or (self.media_type.startswith("image/") and "<" not in text[:3])

    def json_object(self) -> dict[str, Any] | None:
        try:
            found = json.loads(self.text, strict=False)
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) else None

    def summary(self) -> str:
        return f"HTTP {self.status} and {self.text[:200]!r}"
