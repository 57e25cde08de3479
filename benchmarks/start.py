"""From starting the process to its first result. Leaving is not timed."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from benchmarks.clients import BRIDGE, open_mcp
from benchmarks.rivals import Call, Rival
from benchmarks.timing import report
from swank_bridge.folders import RUNTIME

ROUNDS = 21
FIRST_ROUNDS = 5
ADDITION = Call("lisp_eval", {"code": "(+ 1 2)", "timeout": 300}, "=> 3")


def _import_sdk() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import mcp.server, os; os._exit(0)"], check=True)
    return time.perf_counter() - start


def _first_result(command: Sequence[str], call: Call, **variables: str) -> float:
    start = time.perf_counter()
    with open_mcp(command, **variables) as server:
        call.make(server)
        return time.perf_counter() - start


def _in_empty_home(command: Sequence[str], call: Call) -> float:
    """No Lisp has compiled anything there."""
    with tempfile.TemporaryDirectory() as home:
        return _first_result(command, call, HOME=home, XDG_CACHE_HOME=f"{home}/.cache")


def _medians(cases: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    times = [[case() for case in cases.values()] for _ in range(rounds)]
    return dict(zip(cases, map(statistics.median, zip(*times, strict=True)), strict=True))


def run(rivals: Sequence[Rival]) -> None:
    compileall.compile_dir(RUNTIME.parent, quiet=1)  # As pip does, even where Python will not.
    servers = {"": (BRIDGE, ADDITION)} | {
        f", {rival.name}": (rival.command, rival.addition) for rival in rivals
    }
    warm = {
        f"Start to first result{name}": partial(_first_result, command, call)
        for name, (command, call) in servers.items()
    }
    _medians(warm, 1)  # Fills the caches.
    report(
        _medians({"the SDK's import": _import_sdk, **warm}, ROUNDS),
        {"Start to first result": ("the SDK's import", 1.3)},
    )
    first = {
        f"The same in an empty home{name}": partial(_in_empty_home, command, call)
        for name, (command, call) in servers.items()
    }
    report(_medians(first, FIRST_ROUNDS), {})
