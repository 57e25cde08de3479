"""The baseline: a tool that does nothing, on the SDK's low-level server and stock stdio."""

import trio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def call_tool(_context: object, _params: object) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text="3")])


async def main() -> None:
    server = Server("noop", on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


if __name__ == "__main__":
    trio.run(main)
