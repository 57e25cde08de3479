"""End the project's kept image."""

import argparse

from swank_bridge.cli.common import prepare, run_async
from swank_bridge.errors import BridgeError
from swank_bridge.images.settings import Settings
from swank_bridge.images.workspace import open_workspace
from swank_bridge.processes import end_by_pid
from swank_bridge.profile import DEFAULT_PROFILE
from swank_bridge.store.images import ImageRecord, running_images


def run(arguments: argparse.Namespace) -> int:
    settings = prepare(arguments)
    project = settings.project and str(settings.project)
    chosen = [
        record
        for record in running_images()
        if record.kind == "kept"
        and (record.pid == arguments.pid if arguments.pid else record.project == project)
        and settings.profile in (None, record.profile)
    ]
    if not chosen:
        raise BridgeError(
            "unknown-image",
            "No kept image matches. `swank-bridge images` lists them; give its PID, or --project.",
        )
    if len(chosen) > 1:
        pids = " or ".join(f"{one.pid} ({one.profile})" for one in chosen)
        raise BridgeError("bad-argument", f"Several images are kept here. Give a PID: {pids}.")
    run_async(_stop, chosen[0], arguments.force)
    print(f"Stopped {chosen[0].lisp}, pid {chosen[0].pid}.")
    return 0


async def _stop(record: ImageRecord, force: bool) -> None:
    # Connecting with the secret also proves that the PID has not passed to another process.
    async with open_workspace(Settings()) as workspace:
        image = workspace.attach(None, DEFAULT_PROFILE, f"{record.host}:{record.port}")
        status = await image.status()
    if (status.people or status.agents > 1) and not force:
        who = "A person" if status.people else "An agent"
        raise BridgeError("busy", f"{who} is in that image. To end it all the same, add --force.")
    if not await end_by_pid(record.pid, 5):
        raise BridgeError("timeout", f"Process {record.pid} does not end. Is it another user's?")
    record.remove()
