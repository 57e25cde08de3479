"""Time a million numbers into and out of a real SBCL: `python benchmarks/data.py`."""

import json
import random
import statistics
import sys
import tempfile
import time
from typing import Any

from latency import Server

COUNT = 1_000_000
ROUNDS = 3


def median_seconds(server: Server, expected: str, **arguments: Any) -> float:
    taken = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        server.call("lisp_data", expected, **arguments)
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def main() -> None:
    generator = random.Random(1)
    samples = {
        "floats": [generator.random() for _ in range(COUNT)],
        "integers": [generator.randrange(COUNT) for _ in range(COUNT)],
    }
    with tempfile.TemporaryDirectory() as home:
        server = Server([sys.executable, "-m", "swank_bridge"], home)
        with server.process:
            server.call("lisp_data", "1", action="get", code="1", timeout=300)
            for name, numbers in samples.items():
                put = median_seconds(
                    server, "*X*", action="set", name="*x*", json=json.dumps(numbers)
                )
                get = median_seconds(server, "[cut", action="get", code="*x*")
                print(f"{name:9} set {put:.2f} s   get {get:.2f} s")


if __name__ == "__main__":
    main()
