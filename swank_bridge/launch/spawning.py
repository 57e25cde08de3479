"""Running a profile's command on this machine, and ending what it started."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.profile import Profile, install_hint


async def spawn(
    profile: Profile, command: Sequence[str], project: Path | None, output: int
) -> trio.Process:
    assert profile.launch is not None
    try:
        return await trio.lowlevel.open_process(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,  # Two streams would lose the order of errors and prompts.
            cwd=project or Path.home(),
            env={"LANG": "C.UTF-8", **os.environ, **profile.launch.env},
            # A signal to our process group must not reach an image that a person is in.
            start_new_session=True,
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
    names = {one.value: one.name for one in signal.Signals}
    return f"The Lisp was killed by {names.get(-status, f'signal {-status}')}."


async def close_pipes(process: trio.Process) -> None:
    for stream in filter(None, (process.stdin, process.stdout)):
        await stream.aclose()


def signal_group(process: trio.Process, number: signal.Signals) -> None:
    """Signal the Lisp and what it started, as a terminal would: its command may be a script."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


async def end_process(process: trio.Process) -> None:
    """Kill a helper process and reap it, even if the caller has been cancelled."""
    with trio.CancelScope(shield=True):
        process.kill()
        await close_pipes(process)
        await process.wait()


def kill_group(process: trio.Process) -> None:
    if hasattr(os, "killpg"):
        signal_group(process, signal.SIGKILL)
    else:
        process.kill()
