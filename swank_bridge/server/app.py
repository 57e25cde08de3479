"""The toolbox, as the SDK's low-level server."""

import math
from functools import partial
from typing import Any

import trio
from mcp import types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.message import SessionMessage

from swank_bridge import __version__
from swank_bridge.server import library
from swank_bridge.server.roots import Roots
from swank_bridge.server.stdio import open_stdio
from swank_bridge.toolkit.manual import Description
from swank_bridge.toolkit.toolbox import Response, Toolbox

_Context = ServerRequestContext[Any, Any]


class _Server(Server[Any]):
    def create_initialization_options(
        self, notification_options: NotificationOptions | None = None, *more: Any, **named: Any
    ) -> InitializationOptions:
        """The SDK's HTTP transport calls this with no arguments, and offers no way to give any."""
        options = notification_options or NotificationOptions(tools_changed=True)
        return super().create_initialization_options(options, *more, **named)


def build_server(toolbox: Toolbox, roots: Roots | None = None) -> Server[Any]:
    """`roots` is for a server with one client: many would disagree about the project."""
    bus = InMemorySubscriptionBus()

    async def list_tools(context: _Context, _params: object) -> types.ListToolsResult:
        if roots:
            await roots.follow(context.session)
        return types.ListToolsResult(tools=list(map(_tool, await toolbox.listed())))

    async def call_tool(context: _Context, params: types.CallToolRequestParams) -> Any:
        async def progress(seconds: float, message: str) -> None:
            await context.session.report_progress(round(seconds, 3), message=message)

        if (client := context.session.client_params) is not None:
            toolbox.workspace.name_agent(client.client_info.name[:40])
        if roots:
            await roots.follow(context.session)
        answer = await toolbox.call(params.name, params.arguments or {}, progress)
        if answer.tools_changed:
            # The first reaches handshake clients, and the second reaches 2026-07-28 clients.
            await context.session.send_tool_list_changed()
            await bus.publish(ToolsListChanged())
        return _result(answer)

    return _Server(
        "swank-bridge",
        version=__version__,
        instructions=toolbox.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=library.list_resources,
        on_list_resource_templates=library.list_templates,
        on_read_resource=partial(library.read_resource, toolbox.workspace),
        on_list_prompts=library.list_prompts,
        on_get_prompt=library.get_prompt,
        on_subscriptions_listen=ListenHandler(bus),
    )


def _tool(listed: Description) -> types.Tool:
    tool = types.Tool(name=listed.name, description=listed.description, input_schema=listed.schema)
    # Each hint that counts is stated, since clients differ in what they assume of a missing one.
    tool.annotations = types.ToolAnnotations(
        read_only_hint=listed.read_only or None,
        destructive_hint=None if listed.read_only else listed.runs_code,
        open_world_hint=listed.runs_code,
    )
    return tool


def _result(answer: Response) -> dict[str, Any]:
    """Return a `CallToolResult` as plain data, since the SDK would only take a model apart."""
    # No structuredContent: some clients then hide the text from the model.
    pictures = [
        {"type": "image", "data": picture.base64, "mimeType": picture.media_type}
        for picture in answer.pictures
    ]
    content = [{"type": "text", "text": answer.text}, *pictures]
    return {"content": content, "isError": answer.is_error, "resultType": "complete"}


async def serve_stdio(toolbox: Toolbox) -> None:
    server = build_server(toolbox, roots := Roots(toolbox.workspace))
    options = server.create_initialization_options(None, {"claude/channel": {}})
    sent, to_push = trio.open_memory_channel[str](math.inf)

    async def initialized(_context: _Context, _params: object) -> None:
        # Only a client that has done the handshake may be sent what it has not asked for.
        toolbox.workspace.context.on_request = sent.send_nowait

    server.add_notification_handler(
        "notifications/initialized", types.NotificationParams, initialized
    )
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, roots.changed
    )
    async with open_stdio() as (incoming, outgoing), trio.open_nursery() as nursery:
        nursery.start_soon(_push_requests, to_push, outgoing)
        await server.run(incoming, outgoing, options)
        nursery.cancel_scope.cancel()


async def _push_requests(requests: trio.MemoryReceiveChannel[str], outgoing: Any) -> None:
    """Wake a client that listens on Claude Code's channel. Nothing tells whether it does, so the
    request stays in the image until a call takes it."""
    async for words in requests:
        content = f"[request] {words}\nThe person sent this. lisp_editor wait gives the rest."
        notification = types.JSONRPCNotification(
            jsonrpc="2.0",
            method="notifications/claude/channel",
            params={"content": content, "meta": {"kind": "request"}},
        )
        await outgoing.send(SessionMessage(notification))
