"""An SBCL that somebody else started, with SWANK's own listener."""

import contextlib
import re
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.launch.find_swank import find_swank
from tests.support.machine import need


@dataclass
class Stock:
    process: subprocess.Popen
    port: int

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"


@contextlib.contextmanager
def stock_lisp(home, *, dont_close=True, port=0, before="nil", slynk=None):
    """`home` is where it looks for its secret. With the folder `slynk`, it runs SLY's server."""
    name, folder = ("slynk", Path(slynk)) if slynk else ("swank", find_swank(None))
    forms = [
        f"({name}-loader:init)",
        f'(sb-posix:setenv "HOME" "{home}" 1)',
        before,
        # Current SLIME serves a one-client listener on the calling thread.
        f"(sb-thread:make-thread (lambda () ({name}:create-server :port {port}"
        f' :interface "127.0.0.1" :dont-close {"t" if dont_close else "nil"})))',
    ]
    command = [need("sbcl"), "--noinform", "--no-userinit"]
    command += ["--load", str(folder / f"{name}-loader.lisp")]
    command += [word for form in forms for word in ("--eval", form)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            ports = (re.search(r" started at port: (\d+)", line) for line in process.stdout)
            port = int(next(filter(None, ports))[1])
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield Stock(process, port)
        finally:
            process.kill()
