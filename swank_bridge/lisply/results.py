"""A web server's response, as a tool's result."""

import base64
import json
from typing import Any

from swank_bridge.lisply.response import BackendError, HttpResponse
from swank_bridge.protocol.records import Picture, Text

_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PICTURE_BYTES = 3_000_000


def body_result(response: HttpResponse) -> Text:
    """Return the body as text, as a picture, or in base64."""
    size, kind = f"{len(response.body):,} bytes", response.media_type
    text = response.text or f"; HTTP {response.status}, with no body"
    encoded = base64.b64encode(response.body).decode() if response.is_binary else ""
    is_picture = encoded and kind in _PICTURE_TYPES and len(response.body) <= _PICTURE_BYTES
    if encoded:
        text = f"; {kind or 'binary data'}, {size}" + f", in base64:\n{encoded}" * (not is_picture)
    if not response.whole:
        text += f"\n; the body is longer: only its first {size} were read"
    if response.status >= 400:
        raise BackendError(f"HTTP {response.status} from {response.url}\n{text}")
    return Picture(text=text, media_type=kind, base64=encoded) if is_picture else Text(text=text)


def raw_result(response: HttpResponse) -> Text:
    raw: dict[str, Any] = {
        "statusCode": response.status,
        "headers": response.headers,
        "finalUrl": response.url,
    }
    if not response.whole:
        raw["truncated"] = True
    if response.is_binary:
        raw |= {"encoding": "base64", "content": base64.b64encode(response.body).decode()}
    else:
        raw["content"] = response.text
    return Text(text=json.dumps(raw, ensure_ascii=False))


def tool_result(response: HttpResponse) -> Text:
    """Read a result in MCP's shape, or else pass the body on as it is."""
    reply = response.json_object() or {}
    blocks = reply.get("content")
    if not isinstance(blocks, list) or response.status >= 400:
        if reply.get("error") and not reply.get("success"):
            raise BackendError(str(reply["error"]))
        return body_result(response)
    picture: dict[str, str] = {}
    lines = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                lines.append(text)
            case {"type": "image", "data": str(data), "mimeType": kind} if (
                kind in _PICTURE_TYPES and not picture
            ):
                picture = {"media_type": kind, "base64": data}
                lines.append(f"; {kind}")
            case _:
                lines.append(json.dumps(block, ensure_ascii=False))
    if reply.get("isError"):
        raise BackendError("\n".join(lines))
    return (Picture if picture else Text)(text="\n".join(lines) or "; no content", **picture)
