"""The MCP server. Importing this package does not import the SDK, which takes a second."""

import logging
from collections.abc import AsyncIterator

import trio

from swank_bridge.images.settings import Settings
from swank_bridge.importing import load
from swank_bridge.lisply.plan import Plan
from swank_bridge.processes import requests_to_leave, signal_name
from swank_bridge.server.bridge import open_bridge

log = logging.getLogger(__name__)


async def serve(settings: Settings, http_port: int | None = None, plan: Plan | None = None) -> None:
    """Serve one client on stdio, or many by HTTP, until it leaves or a signal asks us to."""
    with requests_to_leave() as signals:
        async with open_bridge(settings, plan) as toolbox, trio.open_nursery() as nursery:
            nursery.start_soon(_stop_on, signals, nursery.cancel_scope)
            toolbox.workspace.warm_up()
            # In a thread, so that the Lisp starts meanwhile.
            await trio.to_thread.run_sync(load, "swank_bridge.server.app")
            if http_port is None:
                from swank_bridge.server.app import serve_stdio

                await serve_stdio(toolbox)
            else:
                from swank_bridge.server.http import serve_http

                await serve_http(toolbox, http_port)
            nursery.cancel_scope.cancel()


async def _stop_on(signals: AsyncIterator[int], scope: trio.CancelScope) -> None:
    log.info("Leaving on %s", signal_name(await anext(signals)))
    scope.cancel()
