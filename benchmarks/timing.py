"""Timing cases by turns, and printing what came of it as rows of a Markdown table."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

Cases: TypeAlias = Mapping[str, Callable[[], object]]

HEADER = "| Measure | Result | Against | Target |\n|---|---|---|---|"


def by_turns(cases: Cases, rounds: int, *, calls: int = 1) -> dict[str, list[float]]:
    """Return the seconds of each case's calls, less those of a first round that warms it up.

    Taking turns lets a change of load fall on all alike. Several calls a turn give each the
    processor's caches, which a server with several cases would otherwise have to itself.
    """
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(1 + rounds):
        for name, case in cases.items():
            for _ in range(calls):
                start = time.perf_counter()
                case()
                times[name].append(time.perf_counter() - start)
    return {name: taken[calls:] for name, taken in times.items()}


def medians(cases: Cases, rounds: int, *, calls: int = 1) -> dict[str, float]:
    times = by_turns(cases, rounds, calls=calls)
    return {name: statistics.median(taken) for name, taken in times.items()}


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.2f} ms" if seconds < 0.05 else f"{seconds:.2f} s"


def row(measure: str, result: str, against: str = "", target: str = "") -> None:
    print(f"| {measure} | {result} | {against} | {target} |", flush=True)


def verdict(figure: float, limit: float, unit: str) -> str:
    return f"{limit:g} {unit}: {'met' if figure <= limit else 'MISSED'}"


def report(times: Mapping[str, float], ratios: Mapping[str, tuple[str, float | None]]) -> None:
    """Print each time. `ratios` gives some of them a baseline, and the greatest ratio wanted."""
    for name, taken in times.items():
        if name in ratios:
            baseline, limit = ratios[name]
            ratio = taken / times[baseline]
            target = verdict(ratio, limit, "x") if limit else ""
            row(name, duration(taken), f"{ratio:.2f} x {baseline}", target)
        else:
            row(name, duration(taken))
