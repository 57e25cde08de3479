"""The operating system's processes and signals. No other module deals in them.

POSIX needs only the standard library. Windows has no signals, sessions or groups to end, and there
psutil stands in as far as it can.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Literal

import trio

# What `signal_group` asks: to stop as for Ctrl-C, to unwind and end, or to end at once.
Request = Literal["SIGINT", "SIGTERM", "SIGKILL"]

if sys.platform == "win32":
    import psutil

    _APART: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
    _LEAVING = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)

    def own_ids() -> tuple[int, int]:
        return 0, 0  # As `stat` says of every file.

    def process_exists(pid: int) -> bool:
        try:
            return psutil.pid_exists(pid)
        except OverflowError:
            return False

    def signal_process(pid: int, name: str) -> None:
        """Only SIGKILL has a meaning here. `os.kill` would take every other for it too."""
        if name == "SIGKILL":
            with contextlib.suppress(psutil.Error):
                psutil.Process(pid).kill()

    def signal_group(process: trio.Process, name: Request) -> None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                signal_process(child.pid, name)
        signal_process(process.pid, name)

else:
    _APART: dict[str, Any] = {"start_new_session": True}
    _LEAVING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def own_ids() -> tuple[int, int]:
        """Return this process's user and group."""
        return os.getuid(), os.getgid()

    def process_exists(pid: int) -> bool:
        try:
            os.kill(pid, 0)
        except (ProcessLookupError, OverflowError):
            return False
        except PermissionError:
            return True
        try:  # An orphan that nobody reaps, as in a container without an init.
            return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
        except OSError:
            return True

    def signal_process(pid: int, name: str) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.Signals[name])

    def signal_group(process: trio.Process, name: Request) -> None:
        """Signal a process from `open_apart` and what it started, as a terminal would."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.Signals[name])


# Starting


async def open_apart(command: Sequence[str | Path], **options: Any) -> trio.Process:
    """Start a process that Ctrl-C, or any signal to our own group, does not reach."""
    return await trio.lowlevel.open_process(command, **options, **_APART)


def start_orphan(command: Sequence[str], descriptor: int) -> int:
    """Start a process that inherits `descriptor`, and return its PID. POSIX only.

    A shell that ends at once starts it, so it is no child of ours: some clients end their server's
    whole tree.
    """
    return int(
        subprocess.check_output(
            ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 & echo $!', "sh", *command],
            stdin=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[descriptor],
            **_APART,
        )
    )


# Ending


async def close_pipes(process: trio.Process) -> None:
    for stream in filter(None, (process.stdin, process.stdout)):
        await stream.aclose()


async def end_process(process: trio.Process) -> None:
    """Kill a helper process and reap it, even if the caller has been cancelled."""
    with trio.CancelScope(shield=True):
        process.kill()
        await close_pipes(process)
        await process.wait()


async def end_by_pid(pid: int, seconds: float) -> bool:
    """Ask a process that is not our child to end, and kill it after `seconds`. Say if it ended."""
    for name in ("SIGTERM", "SIGKILL"):
        if process_exists(pid):
            signal_process(pid, name)
        with trio.move_on_after(seconds):
            while process_exists(pid):
                await trio.sleep(0.02)
    return not process_exists(pid)


def signal_name(number: int) -> str:
    return next((one.name for one in signal.Signals if one == number), f"signal {number}")


def requests_to_leave() -> contextlib.AbstractContextManager[AsyncIterator[int]]:
    """Catch the signals that ask this process to end, and yield them as they come."""
    return trio.open_signal_receiver(*_LEAVING)


# A guard ends a group when this process ends, even by SIGKILL. POSIX only.

# A busy Lisp does not notice that its input has ended. This does.
_GUARD = 'read -r _; kill -s KILL -- "-$0"'
# A process that is being killed may still finish making a file.
_REMOVE = '; chmod -R u+rwx "$1"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }'


async def post_guard(process: trio.Process, folder: Path | None = None) -> trio.Process:
    """Guard a process from `open_apart`, and a folder that is to go with it.

    `end_process` dismisses the guard.
    """
    return await open_apart(
        ["/bin/sh", "-c", _GUARD + _REMOVE * bool(folder), str(process.pid), folder or ""],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


async def set_off_guard(guard: trio.Process) -> None:
    """Have it do now what it would do when this process ends."""
    await close_pipes(guard)
    await guard.wait()


# What Linux's /proc tells. Other systems show nothing.

_MEMORY = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)


def only_child(pid: int) -> int:
    """Raise `OSError` or `ValueError` unless the process has just one."""
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text(encoding="ascii"))


def table_seen_by(pid: int) -> Path:
    """Return the table of processes in a process's own namespace, or raise `OSError`."""
    table = Path(f"/proc/{pid}/root/proc")
    (table / "1").stat()
    return table


def usage(table: Path) -> tuple[int, int]:
    """Return the bytes of memory and the threads that all in a table of processes have."""
    memory = threads = 0
    with contextlib.suppress(OSError):  # The namespace may have ended, and so may any process.
        for process in filter(lambda path: path.name.isdigit(), table.iterdir()):
            with contextlib.suppress(OSError):
                status = (process / "status").read_bytes()
                memory += 1024 * sum(map(int, _MEMORY.findall(status)))
                threads += sum(map(int, _THREADS.findall(status)))
    return memory, threads


def control_groups(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
    return ""


def tcp_table(pid: int) -> str:
    """Return the kernel's list of all TCP sockets in a process's network."""
    with contextlib.suppress(OSError):
        return "".join(table.read_text() for table in Path(f"/proc/{pid}").glob("net/tcp*"))
    return ""


def socket_inodes(pid: int) -> set[str]:
    """Return the numbers by which `tcp_table` knows a process's own sockets."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with contextlib.suppress(OSError):
            held.update(re.findall(r"^socket:\[(\d+)\]$", str(descriptor.readlink())))
    return held
