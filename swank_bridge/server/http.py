"""MCP's Streamable HTTP transport: on loopback, behind a bearer token."""

import os
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp.server.transport_security import TransportSecuritySettings

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.server.app import build_server
from swank_bridge.server.line_breaks import escape_line_breaks
from swank_bridge.store.token import stored_token
from swank_bridge.toolkit.toolbox import Toolbox

_Application = Callable[[Any, Any, Any], Awaitable[None]]

_VARIABLE = "SWANK_BRIDGE_TOKEN"
_SHORTEST_TOKEN = 16


async def serve_http(toolbox: Toolbox, port: int) -> None:
    """Serve any number of clients, which share the workspace, until cancelled."""
    try:
        import hypercorn.trio
    except ImportError:
        raise BridgeError(
            "unsupported", "--http needs hypercorn. Install swank-bridge[http]."
        ) from None
    token, source = await _token()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise BridgeError("bad-argument", f"--http {port}: {error}. Choose another port.") from None
    port = listener.getsockname()[1]
    hosts = [f"{name}:{port}" for name in ("127.0.0.1", "localhost")]
    application = build_server(toolbox).streamable_http_app(
        max_request_body_size=limits.REQUEST_BYTES,
        # The SDK's default would let in a page that is served from any port of this machine.
        transport_security=TransportSecuritySettings(
            allowed_hosts=hosts, allowed_origins=[f"http://{host}" for host in hosts]
        ),
    )
    config = hypercorn.Config()
    config.bind, config.errorlog = [f"fd://{listener.detach()}"], None
    print(f"Serving http://{hosts[0]}/mcp; the token is in {source}", file=sys.stderr, flush=True)
    await hypercorn.trio.serve(_guarded(application, token), config)


async def _token() -> tuple[str, str]:
    """Return the token and where it is."""
    if (token := os.environ.get(_VARIABLE)) is not None:
        source = _VARIABLE
    else:
        token, path = await stored_token()
        source = str(path)
    if len(token) < _SHORTEST_TOKEN:
        raise BridgeError(
            "bad-argument", f"The token in {source} needs {_SHORTEST_TOKEN} characters or more."
        )
    return token, source


async def _send_escaped(send: Any, event: dict[str, Any]) -> None:
    """Escaping lengthens a body, so it goes in chunks, without the length that the SDK gave."""
    if event["type"] == "http.response.start":
        headers = [pair for pair in event.get("headers", ()) if pair[0] != b"content-length"]
        event = event | {"headers": headers}
    elif event["type"] == "http.response.body":
        event = event | {"body": escape_line_breaks(event.get("body", b""))}
    await send(event)


def _guarded(application: _Application, token: str) -> _Application:
    async def guard(scope: Any, receive: Any, send: Any) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        known = scheme.lower() == b"bearer" and secrets.compare_digest(given, token.encode())
        if known or scope["type"] == "lifespan":
            await application(scope, receive, partial(_send_escaped, send))
        elif scope["type"] == "http":
            headers = [(b"www-authenticate", b"Bearer"), (b"content-type", b"text/plain")]
            await send({"type": "http.response.start", "status": 401, "headers": headers})
            body = b"Send the header 'Authorization: Bearer TOKEN'. The server said where it is.\n"
            await send({"type": "http.response.body", "body": body})
        else:
            await send({"type": "websocket.close"})

    return guard
