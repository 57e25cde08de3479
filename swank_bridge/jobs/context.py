"""What all the images of one bridge share."""

from dataclasses import dataclass, field
from pathlib import Path

import trio

from swank_bridge.jobs.table import JobTable


@dataclass
class Context:
    nursery: trio.Nursery
    project: Path | None
    sync: bool = True  # Whether an image of ours follows the files by itself.
    journal: bool = True  # Whether journals are kept on disk.
    serving: bool = False  # False for a command that makes one call.
    agent_name: str = "agent"
    jobs: JobTable = field(default_factory=JobTable)
    notes: list[str] = field(default_factory=list)  # For the next reply to carry.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
