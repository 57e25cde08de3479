"""All the tools, and the one way to call them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.job import State
from swank_bridge.images.workspace import Workspace
from swank_bridge.tools.call import Call, Progress
from swank_bridge.tools.catalog import TOOLS
from swank_bridge.tools.reply import ALL_JOBS, Picture, Reply, shorten

log = logging.getLogger(__name__)

_INLINE_BACKGROUND = 600


@dataclass(frozen=True)
class Answer:
    text: str
    is_error: bool
    pictures: list[Picture] = field(default_factory=list)


class Toolbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.tools = {tool.name: tool for tool in TOOLS}

    async def call(
        self, name: str, given: Mapping[str, Any], progress: Progress | None = None
    ) -> Answer:
        """Run a tool. Whatever goes wrong, short of cancellation, there is an answer."""
        log.debug("%s %.500r", name, given)
        try:
            if (tool := self.tools.get(name.lower())) is None:
                raise BridgeError(
                    "bad-argument", f"There is no tool {name}. {suggest(name, self.tools)}"
                )
            arguments = tool.parse(given)
            self.workspace.refresh()
            call = Call(self.workspace, getattr(arguments, "timeout", 30), progress)
            reply = await tool.handler(call, arguments)
        except BridgeError as error:
            reply = Reply.failure(error)
        except Exception as error:
            log.exception("%s failed", name)
            reply = Reply.failure(BridgeError("internal", f"{error!r}. The log has the details."))
        notes = [*self._take_notes(), *self._job_notes(reply), *self._background_notes(reply)]
        return Answer(reply.fit(notes, self.workspace.texts), reply.is_error, reply.pictures)

    def _take_notes(self) -> list[str]:
        notes = self.workspace.notes[:]
        self.workspace.notes.clear()
        return notes

    def _job_notes(self, reply: Reply) -> list[str]:
        """Name the jobs that need the agent: they may hold locks, or a result."""
        notes, stopped = [], []
        for job in self.workspace.jobs:
            if reply.job in (job.id, ALL_JOBS) or job.watchers:
                continue
            if job.state is State.STOPPED:
                what = job.stops[0].type
                stopped.append(f"job {job.id} ({what}{f', {job.request.title}' * (job.key < 0)})")
            elif job.state is State.INPUT:
                notes.append(f"Job {job.id} is waiting for input: lisp_job input.")
            elif job.has_result and not (job.collected or job.announced):
                job.announced = True
                title = shorten(job.request.title, 40)
                notes.append(f"Job {job.id} has finished, {title}: lisp_job wait job={job.id}.")
        if stopped:
            notes.append(
                f"Stopped in the debugger: {', '.join(stopped)}. lisp_debug show or abort."
            )
        return notes

    def _background_notes(self, reply: Reply) -> list[str]:
        """Show a little new background output in the reply, and point to more than a little."""
        notes = []
        for image in self.workspace.images.values():
            image.link.read_background()
            fresh = image.link.background.length - image.link.background_told
            image.link.background_told += fresh
            if 0 < fresh <= _INLINE_BACKGROUND and image is self.workspace.current:
                reply.output["background"] = image.link.background.text()[-fresh:]
            elif fresh:
                notes.append(
                    f"{image.name} printed {fresh:,} characters outside any job: "
                    f"lisp_output handle=background image={image.name}."
                )
        return notes
