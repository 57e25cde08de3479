"""The keeper: a process that outlives the bridges, and removes a container that nobody needs."""

import contextlib
import sys
from pathlib import Path

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.launch.container.leases import Leases, containers_lock
from swank_bridge.processes import requests_to_leave


async def keep(leases: Leases) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_watch, leases, nursery.cancel_scope)
        with requests_to_leave() as signals:  # As from `swank-bridge stop`.
            await anext(signals)
            await leases.remove()
        nursery.cancel_scope.cancel()


async def _watch(leases: Leases, scope: trio.CancelScope) -> None:
    while leases.folder.exists():
        if not leases.leased():
            with contextlib.suppress(BridgeError):  # An engine that is down may come back.
                async with containers_lock():
                    await leases.collect()
            await trio.sleep(1.5 if leases.folder.exists() else 0)
        await trio.sleep(0.25)
    scope.cancel()


if __name__ == "__main__" and (found := Leases.read(Path(sys.argv[1]))):
    trio.run(keep, found)
