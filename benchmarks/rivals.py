"""Other MCP servers, which are timed beside the bridge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.clients import Mcp


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    expected: str  # A part of the right answer.

    def make(self, server: Mcp) -> None:
        server.call(self.tool, self.expected, **self.arguments)


@dataclass(frozen=True)
class Rival:
    name: str
    command: Sequence[str]
    addition: Call
    verdict: Call | None  # Loads what has changed in esrap, and runs the edit benchmark's test.
