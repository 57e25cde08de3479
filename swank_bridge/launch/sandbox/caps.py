"""How much a sandbox may use, and watching that it does not use more.

The kernel's own limits will not do: that on processes spares root, and that on memory counts
the gigabytes that a Lisp reserves and never touches. Control groups need privileges.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.processes import only_child, table_seen_by, usage

MIB = 1 << 20
_WATCH_SECONDS = 0.1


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
    return table_seen_by(only_child(only_child(shell)))


async def wait_for_excess(table: Path, caps: Caps) -> str:
    """Return, once the sandbox has passed a cap, which one."""
    while True:
        memory, processes = usage(table)
        if processes > caps.processes:
            return f"it passed the sandbox's cap of {caps.processes} processes and threads"
        if memory > caps.memory * MIB:
            return f"it passed the sandbox's cap of {caps.memory} MiB of memory"
        await trio.sleep(_WATCH_SECONDS)
