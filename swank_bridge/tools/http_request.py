import base64
import json
from typing import Annotated

from pydantic import BeforeValidator, Field

from swank_bridge.backends.events import Result
from swank_bridge.backends.lisply import LisplyClient, Response
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import OR_AS_JSON, InImage, tool
from swank_bridge.tools.lisply_requests import ask_server, body_result
from swank_bridge.tools.reply import Reply


def _as_text(given: object) -> object:
    return json.dumps(given, ensure_ascii=False) if isinstance(given, dict | list) else given


class HttpArguments(InImage):
    path: str
    method: str = "GET"
    body: Annotated[str | None, BeforeValidator(_as_text)] = None
    content: Annotated[str | None, BeforeValidator(_as_text)] = None  # Another name for the body.
    headers: Annotated[dict[str, str] | None, OR_AS_JSON] = None
    raw: Annotated[bool, Field(alias="rawResponse")] = False


@tool()
async def http_request(call: Call, arguments: HttpArguments) -> Reply:
    """Request a path from the Lisp's own web server. rawResponse adds status and headers."""
    method = arguments.method.strip().upper()

    async def ask(client: LisplyClient) -> Result:
        body = arguments.content or arguments.body
        response = await client.fetch(method, arguments.path.strip(), arguments.headers, body)
        return _raw_result(response) if arguments.raw else body_result(response)

    image = call.workspace.image(arguments.image)
    return await ask_server(call, image, f"{method} {arguments.path}", ask)


def _raw_result(response: Response) -> Result:
    raw: Result = {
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
    return {"text": json.dumps(raw, ensure_ascii=False)}
