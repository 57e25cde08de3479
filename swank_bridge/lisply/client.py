"""The Lisply protocol."""

import contextlib
import json
import logging
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.response import BODY_BYTES, BackendError, HttpResponse
from swank_bridge.protocol.records import Value, Values
from swank_bridge.toolkit.manual import Description

log = logging.getLogger(__name__)

_PING_SECONDS = 5
_LIST_SECONDS = 2
_SCHEMA_DEPTH = 50


class Evaluated(Values):
    stdout: str


class LisplyClient:
    def __init__(self, address: HttpAddress) -> None:
        from swank_bridge.lisply.http import HttpClient  # It is slow to import.

        self.address = address
        self.tools: dict[str, Description] = {}
        self._http = HttpClient(address)

    async def fetch(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: str | None = None,
    ) -> HttpResponse:
        fields = {"content-type": "application/json"} if body else {}
        content = None if body is None else body.encode(errors="replace")
        return await self._http.fetch(method, path, fields | dict(headers or {}), content)

    async def _ask(self, endpoint: str, posted: Mapping[str, Any] | None = None) -> HttpResponse:
        path = "/".join(filter(None, (self.address.prefix.strip("/"), endpoint.lstrip("/"))))
        body = None if posted is None else json.dumps(posted, ensure_ascii=False)
        response = await self.fetch("GET" if body is None else "POST", f"/{path}", body=body)
        if response.status in (401, 403):
            raise self._refusal(response, is_ping=endpoint == self.address.ping_endpoint)
        if not response.whole:
            raise BridgeError("limit", f"{response.url} sent more than {BODY_BYTES:,} bytes.")
        return response

    def _refusal(self, response: HttpResponse, *, is_ping: bool) -> BridgeError:
        """Blame the secret only if the server does: Emacs's may give 403 for an unknown path."""
        secret = self.address.secret
        said = " ".join(re.sub(r"<[^<>]*>", " ", response.text[:4_000]).split())
        blames_secret = response.status == 401 or "secret" in said.lower()
        said = (said.replace(secret, "...") if secret else said)[:200]
        answer = f"HTTP {response.status}" + f", {said!r}" * bool(said)
        setting = "GENDL_LISPLY_SECRET or GENDL_LISPLY_SECRET_FILE"
        if blames_secret:
            what = "refused our secret" if secret else "wants a secret"
            message = f"{self.address} {what} ({answer}). Set {setting} to the backend's."
        else:
            causes = [
                "a path that it does not serve (check the port and --endpoint-prefix)",
                "a rule of the server or of a proxy",
            ]
            by_secret = f"a {'wrong' if secret else 'missing'} secret (set {setting})"
            causes.insert(2 if is_ping else 0, by_secret)  # A backend's ping needs no secret.
            message = f"{response.url} is forbidden ({answer}). It may be {', or '.join(causes)}."
        return BridgeError("connect-failed", message)

    async def ping(self) -> str:
        with trio.move_on_after(_PING_SECONDS):
            response = await self._ask(self.address.ping_endpoint)
            if response.status != 200 or not response.body:
                raise _not_lisply(response, "--ping-endpoint")
            return response.text.strip()
        raise BridgeError(
            "timeout",
            f"{self.address} did not answer a ping in {_PING_SECONDS} s. "
            "It is busy, or is not a Lisply backend.",
        )

    async def greet(self) -> None:
        """Check that the backend answers, and learn its tools. It need not list any."""
        await self.ping()
        with trio.move_on_after(_LIST_SECONDS), contextlib.suppress(BridgeError):
            listed = ((await self._ask("tools/list")).json_object() or {}).get("tools")
            tools = filter(None, map(_extra_tool, listed if isinstance(listed, list) else []))
            self.tools = {tool.name: tool for tool in list(tools)[: limits.REGISTERED_TOOLS]}

    async def evaluate(self, code: str, package: str | None, advice: str = "") -> Evaluated:
        """`advice` goes with an error in the code."""
        posted = {"code": code} | ({"package": package} if package else {})
        response = await self._ask(self.address.eval_endpoint, posted)
        reply = response.json_object() or {}
        if "success" not in reply and "error" not in reply:
            raise _not_lisply(response, "--lisp-eval-endpoint")
        stdout = _text(reply.get("stdout"))
        if not reply.get("success"):
            error = _text(reply.get("error")) or "The backend gave no reason."
            raise BackendError(f"{error}, Stdout: {stdout}" if stdout else error, advice)
        return Evaluated(values=(Value(text=_text(reply.get("result"))),), stdout=stdout)

    async def docs(self, name: str) -> HttpResponse:
        dots_only = not name.strip(".")
        word = name.replace(".", "%2E") if dots_only else quote(name, safe="", errors="replace")
        return await self._ask(f"docs/{word}")

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> HttpResponse:
        response = await self._ask("tools/call", {"name": name, "arguments": dict(arguments)})
        if response.status == 404:  # An older backend has an endpoint for each tool.
            return await self._ask(name.replace("_", "-"), dict(arguments))
        return response


def _not_lisply(response: HttpResponse, flag: str) -> BridgeError:
    return BridgeError(
        "connect-failed",
        f"{response.url} does not answer as Lisply does, but with {response.summary()}. "
        f"Check the port, --endpoint-prefix and {flag}.",
    )


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _object(value: object) -> dict[str, Any]:
    return dict(value) if isinstance(value, dict) else {}


def _nests_beyond(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_nests_beyond(one, depth - 1) for one in inner)


def _extra_tool(entry: object) -> Description | None:
    """Make an entry fit for MCP clients, which refuse a whole list for one bad tool."""
    fields = _object(entry)
    name = fields.get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        log.warning("The backend lists a tool with no usable name: %.200r", entry)
        return None
    schema = _object(fields.get("inputSchema") or fields.get("parameters"))
    if _nests_beyond(schema, _SCHEMA_DEPTH):
        log.warning("The schema of the backend's tool %s nests too deeply.", name)
        return None
    # A Lisp's encoder writes an empty object or array as null, or as the other one.
    properties, required = _object(schema.get("properties")), schema.pop("required", None)
    schema |= {"type": "object", "properties": {k: _object(v) for k, v in properties.items()}}
    if isinstance(required, list) and required:
        schema["required"] = list(map(str, required))
    return Description(name, _text(fields.get("description"))[:2_000], schema)
