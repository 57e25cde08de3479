"""From starting the process to its first result, with warm caches."""

import compileall
import contextlib
import subprocess
import sys

from benchmarks.clients import open_mcp
from benchmarks.timing import medians, report
from swank_bridge.folders import RUNTIME

ROUNDS = 21


def run() -> None:
    compileall.compile_dir(RUNTIME.parent, quiet=1)  # As pip does, even where Python will not.
    with contextlib.ExitStack() as endings:  # Leaving is not timed, for either of them.

        def import_sdk() -> None:
            command = [sys.executable, "-c", "import mcp.server, os; os._exit(0)"]
            subprocess.run(command, check=True)

        def start() -> None:
            endings.enter_context(open_mcp()).eval("(+ 1 2)", "=> 3", timeout=300)

        cases = {"the SDK's import": import_sdk, "Start to first result": start}
        times = medians(cases, ROUNDS)
    report(times, {"Start to first result": ("the SDK's import", 1.3)})
