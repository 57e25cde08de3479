"""Running a profile's command on this machine, and saying how it ended."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.processes import open_apart, signal_name
from swank_bridge.profile import Profile, install_hint


async def spawn(
    profile: Profile, command: Sequence[str], project: Path | None, output: int
) -> trio.Process:
    assert profile.launch is not None
    try:
        return await open_apart(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,  # Two streams would lose the order of errors and prompts.
            cwd=project or Path.home(),
            env={"LANG": "C.UTF-8", **os.environ, **profile.launch.env},
        )
    except OSError as error:
        raise BridgeError(
            "start-failed",
            f"Cannot run {command[0]} for profile {profile.name}: {error.strerror}. "
            f"To install it: {install_hint(profile)}",
        ) from error


async def how_it_ended(process: trio.Process | None, seconds: float) -> str | None:
    """Return a sentence about the end of the Lisp's process, if that comes within `seconds`."""
    if process is None:
        return None
    with trio.move_on_after(seconds):
        await process.wait()
    if (status := process.poll()) is None:
        return None
    if status >= 0:
        return f"The Lisp exited with status {status}."
    return f"The Lisp was killed by {signal_name(-status)}."
