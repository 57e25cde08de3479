"""The MCP server. Importing this package does not import the SDK, which takes a second."""

import logging
import signal
import sys
from collections.abc import AsyncIterator

import trio

from swank_bridge.images.settings import Settings
from swank_bridge.images.workspace import open_workspace
from swank_bridge.importing import load

log = logging.getLogger(__name__)


async def serve(settings: Settings, http_port: int | None = None) -> None:
    """Serve one client on stdio, or many by HTTP, until it leaves or a signal asks us to."""
    hang_up = [] if sys.platform == "win32" else [signal.SIGHUP]
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hang_up) as signals:
        async with open_workspace(settings) as workspace, trio.open_nursery() as nursery:
            nursery.start_soon(_stop_on, signals, nursery.cancel_scope)
            workspace.warm_up()
            # In a thread, so that the Lisp starts meanwhile.
            await trio.to_thread.run_sync(load, "swank_bridge.server.app")
            if http_port is None:
                from swank_bridge.server.app import serve_stdio

                await serve_stdio(workspace)
            else:
                from swank_bridge.server.http import serve_http

                await serve_http(workspace, http_port)
            nursery.cancel_scope.cancel()


async def _stop_on(signals: AsyncIterator[int], scope: trio.CancelScope) -> None:
    log.info("Leaving on %s", signal.Signals(await anext(signals)).name)
    scope.cancel()
