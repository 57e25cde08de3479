"""How much a sandbox may use, and watching that it does not use more.

The kernel's own limits will not do: that on processes spares root, and that on memory counts
the gigabytes that a Lisp reserves and never touches. Control groups need privileges.
"""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import trio

from swank_bridge.errors import BridgeError

MIB = 1 << 20
_WATCH_SECONDS = 0.1
_MEMORY = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Caps:
    memory: int  # In MiB, as is the scratch folder.
    processes: int  # Threads count too.
    scratch: int

    @classmethod
    def from_environment(cls) -> Self:
        return cls(_cap("MEMORY", 2048), _cap("PROCESSES", 256), _cap("SCRATCH", 512))


def _cap(name: str, default: int) -> int:
    variable = f"SWANK_BRIDGE_SANDBOX_{name}"
    text = os.environ.get(variable) or str(default)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise BridgeError("bad-argument", f'{variable} is "{text}". Give a whole number above 0.')
    return int(text)


def process_table(shell: int) -> Path:
    """Return the sandbox's own /proc. The shell's child is bwrap, and bwrap's is process 1."""
    pid = shell
    for _ in range(2):
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text(encoding="ascii"))
    table = Path(f"/proc/{pid}/root/proc")
    (table / "1").stat()
    return table


async def wait_for_excess(table: Path, caps: Caps) -> str:
    """Return, once the sandbox has passed a cap, which one."""
    while True:
        memory, processes = _usage(table)
        if processes > caps.processes:
            return f"it passed the sandbox's cap of {caps.processes} processes and threads"
        if memory > caps.memory * MIB:
            return f"it passed the sandbox's cap of {caps.memory} MiB of memory"
        await trio.sleep(_WATCH_SECONDS)


def _usage(table: Path) -> tuple[int, int]:
    memory = processes = 0
    with contextlib.suppress(OSError):  # The sandbox may have ended, and so may any process.
        for process in filter(lambda path: path.name.isdigit(), table.iterdir()):
            with contextlib.suppress(OSError):
                status = (process / "status").read_bytes()
                memory += 1024 * sum(map(int, _MEMORY.findall(status)))
                processes += sum(map(int, _THREADS.findall(status)))
    return memory, processes
