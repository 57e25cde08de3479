"""Time warm calls through real stdio, on a real SBCL: `python benchmarks/latency.py`.

The client is a bare pipe, so that the figures are the server's. The cases take turns, so that a
change in the machine's load falls on all alike.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

ROUNDS = 2_000


class Server:
    def __init__(self, command: list[str], home: str) -> None:
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "SWANK_BRIDGE_HOME": home},
            cwd=home,
        )
        client = {"name": "benchmark", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        self._request("initialize", hello)
        self._write({"method": "notifications/initialized"})

    def _write(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _request(self, method: str, params: dict[str, Any]) -> Any:
        assert self.process.stdout
        self._write({"id": 1, "method": method, "params": params})
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool: str, expected: str, **arguments: Any) -> None:
        text = self._request("tools/call", {"name": tool, "arguments": arguments})["content"][0]
        if expected not in text["text"]:
            raise SystemExit(f"{tool} {arguments} answered {text['text']}")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        server = Server([sys.executable, "-m", "swank_bridge"], home)

        def fail_and_abort() -> None:
            server.call("lisp_eval", "[debugger", code="(/ 1 0)")
            server.call("lisp_debug", "aborted", action="abort")

        cases: dict[str, Callable[[], None]] = {
            "(+ 1 2)": lambda: server.call("lisp_eval", "=> 3", code="(+ 1 2)"),
            "(print 3)": lambda: server.call("lisp_eval", "[stdout]", code="(print 3)"),
            "(/ 1 0), then abort": fail_and_abort,
        }
        times: dict[str, list[float]] = {name: [] for name in cases}
        with server.process:
            for _ in range(ROUNDS):
                for name, case in cases.items():
                    start = time.perf_counter()
                    case()
                    times[name].append((time.perf_counter() - start) * 1000)
    for name, taken in times.items():
        warm = taken[ROUNDS // 10 :]
        p99 = statistics.quantiles(warm, n=100)[-1]
        print(f"{name:22} median {statistics.median(warm):5.2f} ms   p99 {p99:5.2f} ms")


if __name__ == "__main__":
    main()
