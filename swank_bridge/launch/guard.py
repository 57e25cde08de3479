"""Ending a process group when the bridge ends, even by SIGKILL."""

import subprocess

import trio

# A busy Lisp does not notice that its input has ended. This does, however the bridge ends.
_SCRIPT = 'read -r _; kill -s KILL -- "-$0"'


async def post_guard(process: trio.Process) -> trio.Process:
    """Guard a process that leads its own session."""
    return await trio.lowlevel.open_process(
        ["/bin/sh", "-c", _SCRIPT, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


async def dismiss_guard(guard: trio.Process) -> None:
    assert guard.stdin is not None
    with trio.CancelScope(shield=True):
        guard.kill()
        await guard.stdin.aclose()
        await guard.wait()
