"""The tools that a Lisply backend brings: its documents, and whatever else it lists."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from swank_bridge.backends.events import Result
from swank_bridge.backends.lisply import ExtraTool, LisplyClient, Refusal, Response
from swank_bridge.images.image import Image
from swank_bridge.images.lisply import known_client
from swank_bridge.images.workspace import Workspace
from swank_bridge.tools.call import Call
from swank_bridge.tools.declaration import InImage, about, tool
from swank_bridge.tools.lisply_requests import PICTURE_TYPES, ask_server, body_result
from swank_bridge.tools.reply import Reply


class DocsArguments(InImage):
    doc_id: Annotated[str, about("An id from get_docs_list")]


@tool(read_only=True)
async def get_docs_list(call: Call, arguments: InImage) -> Reply:
    """List the documents that the backend offers."""
    return await _docs(call, arguments.image, "list")


@tool(read_only=True)
async def get_docs(call: Call, arguments: DocsArguments) -> Reply:
    """Read one of the backend's documents."""
    return await _docs(call, arguments.image, arguments.doc_id)


DOCS_TOOLS = (get_docs_list, get_docs)


async def _docs(call: Call, image_name: str | None, name: str) -> Reply:
    async def ask(client: LisplyClient) -> Result:
        return body_result(await client.docs(name))

    image = call.workspace.image(image_name)
    return await ask_server(call, image, f"docs {name}", ask, read_only=True)


def extra_tools(workspace: Workspace) -> dict[str, tuple[Image, ExtraTool]]:
    """Return what the backends list, by name. Of two with one name, the older image's wins."""
    return {
        name: (image, extra)
        for image in reversed(workspace.images.values())
        if (client := known_client(image))
        for name, extra in client.tools.items()
    }


async def forward(call: Call, image: Image, name: str, given: Mapping[str, Any]) -> Reply:
    async def ask(client: LisplyClient) -> Result:
        return _tool_result(await client.call_tool(name, given))

    return await ask_server(call, image, name, ask)


def _tool_result(response: Response) -> Result:
    """Read a result in MCP's shape, or else pass the body on as it is."""
    reply = response.json_object() or {}
    blocks = reply.get("content")
    if not isinstance(blocks, list) or response.status >= 400:
        if reply.get("error") and not reply.get("success"):
            raise Refusal(str(reply["error"]))
        return body_result(response)
    result: Result = {}
    lines = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                lines.append(text)
            case {"type": "image", "data": str(data), "mimeType": kind} if (
                kind in PICTURE_TYPES and not result
            ):
                result = {"media_type": kind, "base64": data}
                lines.append(f"; {kind}")
            case _:
                lines.append(json.dumps(block, ensure_ascii=False))
    if reply.get("isError"):
        raise Refusal("\n".join(lines))
    return result | {"text": "\n".join(lines) or "; no content"}
