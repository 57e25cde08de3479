"""The toolbox, as the SDK's low-level server."""

from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext

from swank_bridge import __version__
from swank_bridge.images.workspace import Workspace
from swank_bridge.server.stdio import open_stdio
from swank_bridge.tools.declaration import Tool
from swank_bridge.tools.manual import INSTRUCTIONS
from swank_bridge.tools.toolbox import Answer, Toolbox

_Context = ServerRequestContext[Any, Any]


def build_server(toolbox: Toolbox) -> Server[Any]:
    async def list_tools(_context: _Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in toolbox.tools.values()])

    async def call_tool(
        context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async def progress(seconds: float, message: str) -> None:
            await context.session.report_progress(round(seconds, 3), message=message)

        if (client := context.session.client_params) is not None:
            toolbox.workspace.name_agent(client.client_info.name[:40])
        return _result(await toolbox.call(params.name, params.arguments or {}, progress))

    return Server(
        "swank-bridge",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _listed(tool: Tool) -> types.Tool:
    listed = types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema())
    if tool.read_only:
        listed.annotations = types.ToolAnnotations(read_only_hint=True)
    return listed


def _result(answer: Answer) -> types.CallToolResult:
    # No structuredContent: some clients then hide the text from the model.
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=answer.text)]
    content += [
        types.ImageContent(type="image", data=picture.base64, mime_type=picture.media_type)
        for picture in answer.pictures
    ]
    return types.CallToolResult(content=content, is_error=answer.is_error)


async def serve_stdio(workspace: Workspace) -> None:
    server = build_server(Toolbox(workspace))
    async with open_stdio() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
