"""Faults that odd input brought out in reading a Lisply backend's responses."""

import json

import pytest

from swank_bridge.errors import BridgeError
from tests.fuzz.lisply import answering

OK = b"HTTP/1.1 200 OK\r\n"


async def test_every_tool_that_is_kept_can_be_listed():
    deep = json.loads('{"a":' * 300 + "1" + "}" * 300)
    odd = {"name": "odd", "description": "\ud800🙂", "inputSchema": {"properties": {"p": []}}}
    tools = {"tools": [{"name": "deep", "inputSchema": deep}, odd]}
    client = answering([OK, b"\r\n", json.dumps(tools).encode()])
    await client.greet()
    [tool] = client.tools.values()
    assert (tool.description, tool.schema["properties"]) == ("\ufffd🙂", {"p": {}})


async def test_the_charset_that_a_response_names_is_used():
    client = answering([OK, b"Content-Type: text/plain; charset=windows-1252\r\n\r\n", b"\x80"])
    assert await client.ping() == "€"


@pytest.mark.parametrize("codec", [b"hex", b"idna"])
async def test_a_charset_that_cannot_decode_text_is_an_error(codec):
    client = answering([OK, b"Content-Type: a/b; charset=%b\r\n\r\n" % codec, b"pong"])
    with pytest.raises(BridgeError, match="does not speak HTTP"):
        await client.ping()


async def test_a_redirect_with_a_cookie_that_is_not_ascii():
    client = answering([b"HTTP/1.1 302 Found\r\nLocation: /a\r\nSet-Cookie: a=\xff\r\n\r\n"])
    with pytest.raises(BridgeError, match="redirects more than"):
        await client.ping()
