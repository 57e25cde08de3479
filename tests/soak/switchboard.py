"""An MCP client for many threads, which accounts for every line that the server sends."""

import contextlib
import json
import threading
from concurrent.futures import Future

from tests.support.agent import Text
from tests.support.machine import PATIENCE


class Switchboard:
    def __init__(self, client):
        self.count = 0
        self.strays = []  # Second answers, and answers to nothing.
        self._client = client
        self._lock = threading.Lock()
        self._pending = {}
        self._closed = False
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self._client.process.stdout:
            message = json.loads(line) if line.endswith(b"\n") else {"method": "torn by a kill"}
            if "method" not in message:
                with self._lock:
                    answer = self._pending.pop(message["id"], None)
                answer.set_result(message) if answer else self.strays.append(message)
        with self._lock:
            self._closed = True
            for answer in self._pending.values():
                answer.set_exception(ConnectionError("the bridge has ended"))

    def begin(self, tool, /, **arguments):
        with self._lock:
            if self._closed:
                raise ConnectionError("the bridge has ended")
            self.count += 1
            number = self._client.send("tools/call", {"name": tool, "arguments": arguments})
            answer = self._pending[number] = Future()
        return number, answer

    def call(self, tool, /, **arguments):
        return text_of(self.begin(tool, **arguments)[1].result(PATIENCE))

    def call_and_cancel(self, seconds, tool, /, **arguments):
        """Return None, unless the answer comes first. One may also cross the cancellation."""
        number, answer = self.begin(tool, **arguments)
        with contextlib.suppress(TimeoutError):
            return text_of(answer.result(seconds))
        with self._lock:
            self._client.notify("notifications/cancelled", {"requestId": number})
        return None


def text_of(message):
    text = Text(message["result"]["content"][0]["text"])
    text.is_error = message["result"]["isError"]
    return text
