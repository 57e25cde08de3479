"""Any bytes as a Lisply backend's response. No socket is opened."""

import contextlib
import functools
import gzip

import httpcore2
import trio
from mcp import types

from swank_bridge.errors import BridgeError
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.client import LisplyClient
from swank_bridge.lisply.results import tool_result
from swank_bridge.toolkit.results import values_text
from tests.fuzz.target import Target, chunks


@functools.cache
def _client():
    return LisplyClient(HttpAddress("127.0.0.1", 1))


def answering(pieces):
    """Return a client that gets these pieces in answer to every request."""
    client = _client()
    client._http._client._transport._pool._network_backend = httpcore2.AsyncMockBackend(pieces)
    client.tools = {}
    return client


async def _exchange(data):
    client = answering(list(chunks(data)))
    with contextlib.suppress(BridgeError):
        values_text(await client.evaluate("1", None))
    with contextlib.suppress(BridgeError):
        result = tool_result(await client.call_tool("tool", {}))
        assert all(value.encode() is not None for value in result.model_dump().values())
    with contextlib.suppress(BridgeError):
        await client.greet()
    for tool in client.tools.values():  # One that cannot be sent would spoil the whole list.
        listed = types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
        listed.model_dump_json()
        assert all(isinstance(one, dict) for one in tool.schema["properties"].values())


def check(data):
    trio.run(_exchange, data)


_OK = b"HTTP/1.1 200 OK\r\n"
LISPLY = Target(
    check,
    seeds=[
        _OK + b'Content-Type: text/json; charset=utf-8\r\n\r\n{"success": true, "result": "3"}',
        _OK + b'Content-Length: 14\r\n\r\n{"error": [1]}',
        _OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\npong\r\n0\r\n\r\n",
        _OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"pong", mtime=0),
        _OK + b'\r\n{"tools": [{"name": "a", "description": "d", "inputSchema": '
        b'{"properties": {"p": {"type": "string"}, "q": []}, "required": ["p"]}}]}',
        _OK + b'\r\n{"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}]}',
        b"HTTP/1.1 302 Found\r\nLocation: /a?b\r\nSet-Cookie: a=b; max-age=1\r\n\r\n",
    ],
    words=[
        *(b"\r\n", b"\xff", b"\0", b"//", b"[", b"]", b"%", b":", b"@", b"http:", b"xn--", b"null"),
        *(b"\\ud800", b"NaN", b"{}", b'"', b"deflate", b", gzip", b"404", b"401", b"101", b"; "),
        *(b"charset=" + name for name in (b"utf-16", b"utf-7", b"idna", b"hex", b"unicode_escape")),
    ],
)
