"""From starting the process to its first result, with warm caches. Leaving is not timed."""

import compileall
import statistics
import subprocess
import sys
import time

from benchmarks.clients import open_mcp
from benchmarks.timing import report
from swank_bridge.folders import RUNTIME

ROUNDS = 21


def _import_sdk() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import mcp.server, os; os._exit(0)"], check=True)
    return time.perf_counter() - start


def _first_result() -> float:
    start = time.perf_counter()
    with open_mcp() as bridge:
        bridge.eval("(+ 1 2)", "=> 3", timeout=300)
        return time.perf_counter() - start


def run() -> None:
    compileall.compile_dir(RUNTIME.parent, quiet=1)  # As pip does, even where Python will not.
    _warm_up, *rounds = [(_import_sdk(), _first_result()) for _ in range(1 + ROUNDS)]
    sdk, bridge = map(statistics.median, zip(*rounds, strict=True))
    report(
        {"the SDK's import": sdk, "Start to first result": bridge},
        {"Start to first result": ("the SDK's import", 1.3)},
    )
