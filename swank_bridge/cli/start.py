"""Start an image that agents and Emacs will find."""

import argparse
import sys
from dataclasses import replace

import trio

from swank_bridge.cli.common import prepare, run_async
from swank_bridge.errors import BridgeError
from swank_bridge.images.image import Image
from swank_bridge.images.settings import Settings
from swank_bridge.images.workspace import open_workspace
from swank_bridge.store.images import ImageRecord, running_images

_WITHDRAWN = "\nA person has sent the agents out of it. M-x lisply-bridge-start lets them in."


def run(arguments: argparse.Namespace) -> int:
    settings = replace(prepare(arguments), keep=arguments.keep or not arguments.hold)
    if not arguments.hold:
        for record in (one for one in running_images() if one.kind == "kept"):
            same_project = record.project == (settings.project and str(settings.project))
            if same_project and settings.profile in (None, record.profile):
                print(f"Already running: {_describe(record)}{_WITHDRAWN * record.withdrawn}")
                return 0
    run_async(_start, settings, arguments.hold)
    return 0


async def _start(settings: Settings, hold: bool) -> None:
    async with open_workspace(settings) as workspace:
        image = workspace.launch(None, None)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_show_progress, image)
            await image.status()
            nursery.cancel_scope.cancel()
        if (record := image.link.record) is None:
            raise BridgeError(
                "unsupported",
                f"Only one client can be in an image of profile {image.profile.name}.",
            )
        if hold and not record.joinable:
            raise BridgeError(
                "unsupported", f"SLIME cannot join an image of profile {image.profile.name}."
            )
        if not hold:
            print(f"Started {_describe(record)}\nEnd it with: swank-bridge stop")
        else:
            print(record.path, flush=True)
            await trio.to_thread.run_sync(sys.stdin.buffer.read, abandon_on_cancel=True)


async def _show_progress(image: Image) -> None:
    shown = ""
    while True:
        await trio.sleep(3)
        if (line := image.origin.latest_line()) not in (shown, ""):
            print(shown := line, file=sys.stderr, flush=True)


def _describe(record: ImageRecord) -> str:
    return f"{record.lisp}, pid {record.pid}, at {record.host}:{record.port}"
