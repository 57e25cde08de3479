"""What all the images of one bridge share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from swank_bridge.jobs.table import JobTable
from swank_bridge.source.readings import Readings


@dataclass
class Context:
    nursery: trio.Nursery
    sync: bool = True  # Whether an image of ours follows the files by itself.
    journal: bool = True  # Whether journals are kept on disk.
    serving: bool = False  # False for a command that makes one call.
    # Whether the image of this name is meant to run on after the bridge has ended.
    outlives_us: Callable[[str], bool] = lambda _name: False
    agent_name: str = "agent"
    jobs: JobTable = field(default_factory=JobTable)
    readings: Readings = field(default_factory=Readings)
    notes: list[str] = field(default_factory=list)  # For the next reply to carry.
    requests: list[str] = field(default_factory=list)  # Likewise, from the person.
    news: trio.Event = field(default_factory=trio.Event)  # Set when a wait for them may be over.
    on_request: Callable[[str], None] = lambda _words: None  # May wake an idle agent.
    # The stopped jobs that were aborted since the last reply to make room, by their error's type.
    dropped: dict[str, list[int]] = field(default_factory=dict)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
