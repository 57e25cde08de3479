"""A real SBCL with a stock SWANK server, on loopback and a port that the system chose.

Tests wait for events, never for time to pass. The one deadline here turns a hang into a failure.
"""

import fcntl
import math
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import trio

from swank_bridge.swank import connect_swank

SWANK = Path(os.environ.get("SWANK_BRIDGE_SWANK") or "/usr/share/common-lisp/source/slime")
SCRIPT = Path(__file__).with_name("stock-server.lisp")
DEADLINE_SECONDS = 120


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    home: Path


@contextmanager
def stock_server(home):
    if not (shutil.which("sbcl") and (SWANK / "swank-loader.lisp").exists()):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs sbcl, and SWANK in {SWANK} (set SWANK_BRIDGE_SWANK to change that)")
    command = ["sbcl", "--noinform", "--no-userinit", "--non-interactive"]
    with (
        startup_lock() as lock,
        subprocess.Popen(
            [*command, "--eval", "(require :sb-posix)", "--load", SCRIPT],
            env={**os.environ, "TEST_SWANK_FOLDER": f"{SWANK}/", "TEST_HOME": str(home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
    ):
        try:
            port = read_port(process.stdout)
            lock.close()
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield Server(process, port, home)
        finally:
            process.kill()


def startup_lock():
    """Keep parallel test runs from compiling SWANK into the same cache at once."""
    lock = SCRIPT.open()
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def read_port(output):
    lines = []
    for line in output:
        if announced := re.fullmatch(r"port (\d+)\n", line):
            return int(announced[1])
        lines.append(line)
    pytest.fail("SWANK did not start:\n" + "".join(lines[-30:]))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with stock_server(tmp_path_factory.mktemp("home")) as shared:
        yield shared


@pytest.fixture
def own_server(tmp_path):
    """A server that the test may lock or kill."""
    with stock_server(tmp_path) as own:
        yield own


class Events:
    """An `on_event` handler that keeps what it is given and lets a test wait for it."""

    def __init__(self):
        self.seen = []
        self._arrivals, self._unread = trio.open_memory_channel(math.inf)

    def __call__(self, event):
        self.seen.append(event)
        self._arrivals.send_nowait(event)

    async def next(self, kind):
        async for event in self._unread:
            if isinstance(event, kind):
                return event
        raise AssertionError("unreachable: the channel is never closed")


@pytest.fixture
def events():
    return Events()


@pytest.fixture
async def deadline(nursery):
    async def expire():
        await trio.sleep(DEADLINE_SECONDS)
        raise TimeoutError("the test hung")

    nursery.start_soon(expire)


@pytest.fixture
async def lisp(server, events, nursery, deadline):
    return await connect_swank(nursery, "127.0.0.1", server.port, on_event=events)
