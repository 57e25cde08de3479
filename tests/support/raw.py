"""An MCP client at the level of lines, for what the SDK's client will not do."""

import json
import subprocess

from tests.support.agent import PROGRAM, environment


class RawClient:
    def __init__(self, home, *flags, cwd=None, version="2025-11-25", capabilities=None):
        self.process = subprocess.Popen(
            [PROGRAM, *map(str, flags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment(home),
            cwd=cwd or home.parent,
        )
        self._number = 0
        client = {"name": "test", "version": "1"}
        hello = {
            "protocolVersion": version,
            "capabilities": capabilities or {},
            "clientInfo": client,
        }
        self.greeting = self.request("initialize", hello)["result"]
        self.notify("notifications/initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.terminate()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def notify(self, method, params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def send(self, method, params):
        self._number += 1
        message = {"jsonrpc": "2.0", "id": self._number, "method": method, "params": params}
        self.write(json.dumps(message).encode())
        return self._number

    def request(self, method, params):
        number = self.send(method, params)
        while "method" in (message := self.read()):
            pass
        assert message["id"] == number
        return message

    def call(self, tool, /, **arguments):
        reply = self.request("tools/call", {"name": tool, "arguments": arguments})
        return reply["result"]["content"][0]["text"]

    def pid(self):
        return int(self.call("ping_lisp").partition("pid ")[2].partition(",")[0])
