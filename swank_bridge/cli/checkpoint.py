"""Save a checkpoint of a running image."""

import argparse

from swank_bridge.cli.common import prepare, run_async
from swank_bridge.errors import BridgeError
from swank_bridge.images.favours import checkpoint
from swank_bridge.images.settings import Settings
from swank_bridge.images.workspace import open_workspace
from swank_bridge.launch.recorded import for_project
from swank_bridge.store.images import ImageRecord, running_images


def run(arguments: argparse.Namespace) -> int:
    settings = prepare(arguments)
    named = [record for record in running_images() if record.pid == arguments.pid]
    if not (records := named if arguments.pid else for_project(settings.project)):
        raise BridgeError(
            "unknown-image",
            "No shared or kept image matches. `swank-bridge images` lists them; give its PID.",
        )
    print(run_async(_save, settings, records[0]))
    return 0


async def _save(settings: Settings, record: ImageRecord) -> str:
    async with open_workspace(settings) as workspace:
        return await checkpoint(workspace.borrow(None, record))
