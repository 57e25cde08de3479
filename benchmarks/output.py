"""Code that prints a great deal."""

import contextlib
import statistics
from functools import partial

from benchmarks.clients import Mcp, open_mcp, open_swank
from benchmarks.timing import Cases, by_turns, duration, medians, report, row, verdict
from benchmarks.usage import peak_megabytes

ROUNDS = 5
CALLS_IN_FLOOD = 2_000

_LINE = f'(write-line "{"x" * 79}")'


def _printing(megabytes: int) -> str:
    return f"(dotimes (i {megabytes * 1_000_000 // 80}) {_LINE})"


def run() -> None:
    with open_mcp() as bridge, open_swank() as swank:
        cases: Cases = {
            "Printing 10 MB": partial(bridge.eval, _printing(10), "=> NIL", 300),
            "raw SWANK, as it is printed": partial(swank.eval_in_repl, _printing(10)),
            "raw SWANK, in one frame": partial(swank.eval, _printing(10)),
            "Printing 100 MB": partial(bridge.eval, _printing(100), "=> NIL", 300),
        }
        times = medians(cases, ROUNDS)
        faster = min((name for name in times if name.startswith("raw")), key=times.__getitem__)
        report(times, {"Printing 10 MB": (faster, 2), "Printing 100 MB": ("Printing 10 MB", 12)})
        _call_in_flood(bridge)
        with contextlib.suppress(FileNotFoundError):  # Only Linux tells.
            peak = peak_megabytes(bridge.pid)
            row("The bridge's peak memory", f"{peak:.0f} MB", target=verdict(peak, 150, "MB"))


def _call_in_flood(bridge: Mcp) -> None:
    bridge.eval(f"(loop {_LINE})", "[running", timeout=0.2)
    case = {"call": partial(bridge.eval, "(+ 1 2)", "=> 3")}
    p99 = statistics.quantiles(by_turns(case, CALLS_IN_FLOOD)["call"], n=100)[-1]
    bridge.call("lisp_job", "cancelled", action="cancel")
    row("`(+ 1 2)` in a flood, p99", duration(p99), target=verdict(p99 * 1000, 50, "ms"))
