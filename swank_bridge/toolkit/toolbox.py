"""All the tools, and the one way to call them."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import trio

from swank_bridge import limits
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.access import NO_PROJECT, NO_PROJECT_NOTE
from swank_bridge.images.workspace import Workspace
from swank_bridge.jobs.job import Known, State
from swank_bridge.protocol.records import Picture
from swank_bridge.store.faults import unexpected
from swank_bridge.toolkit.call import Call, Progress
from swank_bridge.toolkit.declaration import Tool
from swank_bridge.toolkit.manual import INSTRUCTIONS
from swank_bridge.toolkit.reply import ALL_JOBS, Reply, cut, shorten

log = logging.getLogger(__name__)

_INLINE_BACKGROUND = 600
_REQUESTS_CHARACTERS = 5_000
_SETTLE_SECONDS = 2


@dataclass(frozen=True)
class Response:
    text: str
    is_error: bool
    pictures: list[Picture] = field(default_factory=list)
    tools_changed: bool = False


class ToolSource(Protocol):
    """Tools that come and go while the server runs."""

    def tools(self) -> Iterable[Tool]: ...

    async def settle(self) -> None:
        """Wait for tools that are about to come."""


class Toolbox:
    def __init__(
        self, workspace: Workspace, built_in: Sequence[Tool], offered: Iterable[Tool]
    ) -> None:
        self.workspace = workspace
        self.offered = {tool.name: tool for tool in offered}
        self.sources: list[ToolSource] = []  # Of two tools with one name, the later source's wins.
        # Gives a built-in tool as it is to be listed now, or None. It can be called either way.
        self.listing: Callable[[Tool], Tool | None] = lambda tool: tool
        self.instructions = INSTRUCTIONS
        self.prefix = f"{prefix}__" if (prefix := workspace.settings.tool_prefix) else ""
        self._built_in = {tool.name: tool for tool in built_in}
        self._announced: dict[str, Tool] | None = None
        self._told_of_no_project = False

    async def listed(self) -> list[Tool]:
        await self._settled()
        return [replace(tool, name=self.prefix + name) for name, tool in self._listed().items()]

    def _listed(self) -> dict[str, Tool]:
        return self._as_listed(self.offered) | self._changeable()

    def _as_listed(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        return {name: listed for name, tool in tools.items() if (listed := self.listing(tool))}

    async def _settled(self) -> dict[str, Tool]:
        """Give the sources a moment to list their tools: many clients ask for ours only once."""
        with trio.move_on_after(_SETTLE_SECONDS):
            for source in self.sources:
                await source.settle()
        return self._changeable()

    def _changeable(self) -> dict[str, Tool]:
        found = {tool.name: tool for source in self.sources for tool in source.tools()}
        return {name: tool for name, tool in found.items() if name.lower() not in self._built_in}

    def tools_changed(self) -> bool:
        """Say whether the list differs from what it was when this was last asked."""
        before, self._announced = self._announced, self._listed()
        return before != self._announced

    async def _find(self, name: str) -> Tool:
        if name.lower().startswith(self.prefix.lower()):
            name = name[len(self.prefix) :]
        if tool := self.offered.get(name.lower()) or self._changeable().get(name):
            return tool
        late = await self._settled()
        if tool := late.get(name) or late.get(name.lower()):
            return tool
        if name.lower() in self._built_in:
            flag = "--read-only" if self.workspace.settings.read_only else "--tools"
            raise BridgeError(
                "unsupported", f"This server was started with {flag}, without {name}."
            )
        names = [self.prefix + known for known in self.offered | late]
        raise BridgeError("bad-argument", f"There is no tool {name}. {suggest(name, names)}")

    async def call(
        self, name: str, given: Mapping[str, Any], progress: Progress | None = None
    ) -> Response:
        """Run a tool. Whatever goes wrong, short of cancellation, there is an answer."""
        log.debug("%s %.500r", name, given)
        workspace, settings = self.workspace, self.workspace.settings
        try:
            workspace.refresh()
            tool = await self._find(name)
            timeout = settings.eval_timeout if tool.name == "lisp_eval" else None
            timeout = timeout or settings.default_timeout or limits.DEFAULT_TIMEOUT_SECONDS
            within = settings.answer_within or math.inf
            manual = self._built_in | self._as_listed(self._built_in)
            call = Call(workspace, timeout, progress, manual, answer_within=within)
            reply = await tool.run(call, given)
        except BridgeError as error:
            reply = Reply.failure(error)
        except Exception as error:
            log.exception("%s failed", name)
            reply = Reply.failure(unexpected(error))
        await workspace.take_requests()
        reply.requests = self._requests()
        changed = self.tools_changed()
        notes = [*workspace.context.notes, *self._dropped_notes(), *self._job_notes(reply)]
        notes += self._background_notes(reply) + self._project_notes(reply)
        workspace.context.notes.clear()
        text = reply.fit(notes, workspace.texts)
        workspace.texts.end_reply()
        return Response(text, reply.is_error, reply.pictures, changed)

    def _project_notes(self, reply: Reply) -> list[str]:
        """Whatever the first refusal is about, the lack of a project may be its cause."""
        refused = reply.body.startswith(("[error bad-argument]", "[error not-found]"))
        workspace = self.workspace
        if not refused or self._told_of_no_project or workspace.access(workspace.current).project:
            return []
        self._told_of_no_project = True
        return [] if NO_PROJECT in reply.body else [NO_PROJECT_NOTE]

    def _requests(self) -> str:
        """Return as many of the person's requests as one reply can have whole."""
        waiting, shown = self.workspace.context.requests, ""
        while waiting and (not shown or len(shown) + len(waiting[0]) < _REQUESTS_CHARACTERS):
            shown += cut(waiting.pop(0), _REQUESTS_CHARACTERS, self.workspace.texts) + "\n"
        if waiting:
            shown += f"[note] {len(waiting)} more from the person: lisp_editor wait gives them."
        return shown.rstrip()

    def _dropped_notes(self) -> list[str]:
        dropped, self.workspace.context.dropped = self.workspace.context.dropped, {}
        return [
            (
                f"{len(jobs):,} jobs from {min(jobs)} to {max(jobs)} ({kind}) were aborted"
                if jobs[1:]
                else f"Job {jobs[0]} ({kind}) was aborted"
            )
            + f": at most {limits.STOPPED_JOBS} jobs stay stopped."
            for kind, jobs in dropped.items()
        ]

    def _job_notes(self, reply: Reply) -> list[str]:
        """Name the jobs that need the agent: they may hold locks, or a result."""
        notes, stopped = [], []
        for job in self.workspace.jobs.current():
            if reply.job in (job.id, ALL_JOBS) or job.watchers:
                continue
            if job.state is State.STOPPED:
                what = job.stops[0].type
                stopped.append(f"job {job.id} ({what}{f', {job.request.title}' * (job.key < 0)})")
            elif job.state is State.INPUT:
                notes.append(f"Job {job.id} is waiting for input: lisp_job input.")
            elif job.has_result:
                job.make_known(Known.FINISHED)
                title = shorten(job.request.title, 40)
                how = "was cancelled" if job.cancelled else "has finished"
                notes.append(f"Job {job.id} {how}, {title}: lisp_job wait job={job.id}.")
        if stopped:
            notes.append(
                f"Stopped in the debugger: {', '.join(stopped)}. lisp_debug show or abort."
            )
        return notes

    def _background_notes(self, reply: Reply) -> list[str]:
        """Show a little new background output in the reply, and point to more than a little."""
        notes = []
        for image in self.workspace.images.values():
            fresh = image.link.take_background()
            if 0 < fresh <= _INLINE_BACKGROUND and image is self.workspace.current:
                reply.output["background"] = image.link.background.text()[-fresh:]
            elif fresh:
                notes.append(
                    f"{image.name} printed {fresh:,} characters outside any job: "
                    f"lisp_output handle=background image={image.name}."
                )
        return notes
