"""The first program inside the sandbox: `entry.py DESCRIPTOR PROCESSES FILE-BYTES COMMAND...`.

A socket belongs for ever to the network that it was made in. So this makes some, hands them out
to the bridge, and becomes the Lisp. The bridge can then connect to the sandbox's loopback, and
nothing listens outside it. Only the standard library is at hand here.
"""

import os
import shutil
import socket
import sys
from pathlib import Path

SCRATCH = "/tmp"
HOME = f"{SCRATCH}/home"
CACHE = f"{HOME}/.cache"
COMPILED = f"{SCRATCH}/.compiled"  # What the home folder starts as, if there is such a thing.
SOCKETS = 32  # One for each connection, which only the Lisp itself can break.


if sys.platform == "linux":  # The bridge imports this file too, on every system.
    import resource

    def _hand_out_sockets(descriptor: int) -> None:
        with socket.socket(fileno=descriptor) as bridge:
            socket.send_fds(bridge, [b"."], [socket.socket().detach() for _ in range(SOCKETS)])

    def _lower(kind: int, cap: int) -> None:
        hard = resource.getrlimit(kind)[1]
        cap = cap if hard == resource.RLIM_INFINITY else min(cap, hard)
        resource.setrlimit(kind, (cap, cap))

    def _main(descriptor: str, processes: str, file_bytes: str, *command: str) -> None:
        _hand_out_sockets(int(descriptor))
        if Path(COMPILED).is_dir():
            shutil.copytree(COMPILED, HOME, dirs_exist_ok=True)
        Path(CACHE).mkdir(exist_ok=True)
        _lower(resource.RLIMIT_NPROC, int(processes))
        _lower(resource.RLIMIT_FSIZE, int(file_bytes))
        _lower(resource.RLIMIT_CORE, 0)
        try:
            os.execv(command[0], command)
        except OSError as error:
            sys.exit(f"{command[0]} cannot run in the sandbox: {error.strerror}")

    if __name__ == "__main__":
        _main(*sys.argv[1:])
