"""What can come of a request."""

import json
import re
from dataclasses import dataclass
from typing import Any

from swank_bridge.errors import BridgeError
from swank_bridge.surrogates import scrub

BODY_BYTES = 8_000_000

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class NotListening(BridgeError):
    """Nothing listens, so the request had no effect."""


class BackendError(BridgeError):
    """The backend's own report of a failure, in the form that lisply-mcp's users know."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__("lisp-error", message)
        self.advice = advice

    def __str__(self) -> str:
        return f"Error: {self.message}" + f"\n[note] {self.advice}" * bool(self.advice)


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: dict[str, str]  # By names in lower case.
    url: str
    body: bytes
    text: str  # In the charset that the response names, or else UTF-8.
    whole: bool = True  # If not, `body` is the first BODY_BYTES.

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def is_binary(self) -> bool:
        """Whether it neither says that it is text, nor could be decoded."""
        return "\ufffd" in self.text and not re.match(r"text/|.*(json|xml)$", self.media_type)

    def json_object(self) -> dict[str, Any] | None:
        try:
            found = json.loads(self.text, strict=False)
            if _ESCAPED_SURROGATE.search(self.text):
                found = json.loads(scrub(json.dumps(found, ensure_ascii=False)))
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) else None

    def summary(self) -> str:
        return f"HTTP {self.status} and {self.text[:200]!r}"
