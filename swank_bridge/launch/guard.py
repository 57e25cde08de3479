"""Ending a process group when the bridge ends, even by SIGKILL."""

import subprocess
from pathlib import Path

import trio

# A busy Lisp does not notice that its input has ended. This does, however the bridge ends.
_SCRIPT = 'read -r _; kill -s KILL -- "-$0"'
# A process that is being killed may still finish making a file.
_REMOVE = '; chmod -R u+rwx "$1"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }'


async def post_guard(process: trio.Process, folder: Path | None = None) -> trio.Process:
    """Guard a process that leads its own session, and a folder that is to go with it."""
    return await trio.lowlevel.open_process(
        ["/bin/sh", "-c", _SCRIPT + _REMOVE * bool(folder), str(process.pid), folder or ""],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


async def set_off_guard(guard: trio.Process) -> None:
    """Have it do now what it would do when the bridge ends."""
    assert guard.stdin is not None
    await guard.stdin.aclose()
    await guard.wait()


async def dismiss_guard(guard: trio.Process) -> None:
    assert guard.stdin is not None
    with trio.CancelScope(shield=True):
        guard.kill()
        await guard.stdin.aclose()
        await guard.wait()
