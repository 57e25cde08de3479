"""Bare clients of MCP and SWANK, so that the figures are the servers'."""

import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from swank_bridge.launch.find_swank import find_swank
from swank_bridge.wire import dumps, encode_frame

BRIDGE = (sys.executable, "-m", "swank_bridge")
NOOP = (sys.executable, str(Path(__file__).with_name("noop.py")))
HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"


class Mcp:
    def __init__(self, pid: int, requests: IO[bytes], replies: IO[bytes], version: str) -> None:
        self.pid = pid
        self._requests, self._replies = requests, replies
        self._numbers = itertools.count(1)
        self._envelope: dict[str, Any] = {}
        self._passed: dict[int | None, Any] = {}  # Replies that came while another was awaited.
        client = {"name": "benchmark", "version": "1"}
        if version == HANDSHAKE:
            hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
            self._request("initialize", hello)
            self._write({"method": "notifications/initialized"})
        else:
            facts = {"protocolVersion": version, "clientCapabilities": {}, "clientInfo": client}
            meta = {f"io.modelcontextprotocol/{name}": fact for name, fact in facts.items()}
            self._envelope = {"_meta": meta}

    def _write(self, message: dict[str, Any]) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._requests.flush()

    def _send(self, method: str, params: dict[str, Any]) -> int:
        number = next(self._numbers)
        self._write({"id": number, "method": method, "params": params | self._envelope})
        return number

    def _request(self, method: str, params: dict[str, Any]) -> Any:
        number = self._send(method, params)
        while (reply := json.loads(self._replies.readline())).get("id") != number:
            self._passed[reply.get("id")] = reply
        return reply.get("result") or sys.exit(f"{method} answered {reply}")

    def call(self, tool: str, expected: str, /, **arguments: Any) -> str:
        result = self._request("tools/call", {"name": tool, "arguments": arguments})
        text: str = result["content"][0]["text"]
        if expected not in text:
            sys.exit(f"{tool} {arguments} answered {text}")
        return text

    def begin(self, tool: str, /, **arguments: Any) -> int:
        """Make a call without waiting. Its answer is seen in the course of later calls."""
        return self._send("tools/call", {"name": tool, "arguments": arguments})

    def answered(self, number: int) -> str | None:
        reply = self._passed.pop(number, None)
        return str(reply["result"]["content"][0]["text"]) if reply else None

    def eval(self, code: str, expected: str, timeout: float | None = None) -> str:
        patience = {} if timeout is None else {"timeout": timeout}
        return self.call("lisp_eval", expected, code=code, **patience)


@contextlib.contextmanager
def open_mcp(
    command: Sequence[str] = BRIDGE, version: str = HANDSHAKE, **variables: str
) -> Iterator[Mcp]:
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables, "SWANK_BRIDGE_HOME": home},
            cwd=home,
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            yield Mcp(process.pid, process.stdin, process.stdout, version)
        finally:
            process.terminate()


class Swank:
    """It parses no more than flow control needs, and acknowledges at once, as the bridge does."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._frames = connection.makefile("rb")
        self._request("(swank:swank-require :swank-repl)", "t")
        self._request("(swank-repl:create-repl nil)", "t")

    def _send(self, message: str) -> None:
        self._connection.sendall(encode_frame(message))

    def _request(self, form: str, thread: str = ":repl-thread") -> None:
        self._send(f'(:emacs-rex {form} "CL-USER" {thread} 1)')
        while True:
            if quick := getattr(socket, "TCP_QUICKACK", None):
                self._connection.setsockopt(socket.IPPROTO_TCP, quick, 1)
            frame = self._frames.read(int(self._frames.read(6), 16))
            if frame.startswith(b"(:return (:ok "):
                return
            if frame.startswith(b"(:ping "):
                self._send(frame.decode().replace(":ping", ":emacs-pong"))
            elif frame.startswith(b"(:write-string ") and (
                waiting := re.search(rb" (\d+)\)\s*$", frame[-30:])
            ):
                self._send(f"(:write-done {waiting[1].decode()})")
            elif frame.startswith((b"(:debug ", b"(:return ")):
                sys.exit(f"{form} answered {frame[:500]!r}")

    def eval(self, code: str) -> None:
        """Get the value, and all the output with it, in one frame."""
        self._request(f"(swank:eval-and-grab-output {dumps(code)})")

    def eval_in_repl(self, code: str) -> None:
        """Get the output as it is printed, which is what SLIME and the bridge do."""
        self._request(f"(swank-repl:listener-eval {dumps(code)})")


@contextlib.contextmanager
def open_swank() -> Iterator[Swank]:
    folder = find_swank(None) or sys.exit("SWANK was not found. swank-bridge doctor says why.")
    command = ["sbcl", "--noinform", "--no-userinit", "--load", str(folder / "swank-loader.lisp")]
    for form in (
        "(swank-loader:init)",
        "(sb-ext:without-package-locks (defun swank::slime-secret ()))",
        "(sb-thread:make-thread (lambda () (swank:create-server :port 0)))",
    ):
        command += ["--eval", form]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as lisp:
        try:
            assert lisp.stdout
            ports = (re.search(r"Swank started at port: (\d+)", line) for line in lisp.stdout)
            address = "127.0.0.1", int(next(filter(None, ports))[1])
            with socket.create_connection(address) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield Swank(connection)
        finally:
            lisp.kill()
