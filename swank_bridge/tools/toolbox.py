"""All the tools, and the one way to call them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from swank_bridge import limits
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.job import State
from swank_bridge.images.registry import Registered
from swank_bridge.images.workspace import Workspace
from swank_bridge.tools.call import Call, Progress
from swank_bridge.tools.catalog import CORE, TOOLS
from swank_bridge.tools.declaration import Tool
from swank_bridge.tools.lisp_tool import call_registered
from swank_bridge.tools.reply import ALL_JOBS, Picture, Reply, shorten

log = logging.getLogger(__name__)

_INLINE_BACKGROUND = 600
_BUILT_IN = {tool.name for tool in TOOLS}


@dataclass(frozen=True)
class Answer:
    text: str
    is_error: bool
    pictures: list[Picture] = field(default_factory=list)
    tools_changed: bool = False


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False


def choose_tools(wanted: str, read_only: bool) -> dict[str, Tool]:
    """Return the tools that --tools and --read-only ask for. `lisp_` may be left off a name."""
    sets = {"all": TOOLS, "core": CORE} | {tool.name: (tool,) for tool in TOOLS}
    chosen: set[str] = set()
    for word in wanted.lower().replace(",", " ").split() or [""]:
        if (tools := sets.get(word) or sets.get(f"lisp_{word}")) is None:
            raise BridgeError("bad-argument", f"--tools has no {word!r}. {suggest(word, sets)}")
        chosen.update(tool.name for tool in tools)
    return {t.name: t for t in TOOLS if t.name in chosen and (t.read_only or not read_only)}


class Toolbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.tools = choose_tools(workspace.settings.tools, workspace.settings.read_only)
        self._complaint = ""
        self._announced = self._registered()

    def listed(self) -> list[Listed]:
        tools = [
            Listed(t.name, t.description, t.schema(), t.read_only) for t in self.tools.values()
        ]
        own = self._registered().values()
        return tools + [Listed(one.name, one.description, one.input_schema) for one in own]

    def _registered(self) -> dict[str, Registered]:
        """Return the registered tools, which go with lisp_tool. A built-in name always wins."""
        if "lisp_tool" not in self.tools:
            return {}
        try:
            found = self.workspace.registry.tools()
        except BridgeError as error:
            if error.message != self._complaint:
                self._complaint = error.message
                log.warning("%s", error)
                self.workspace.commons.note(error.message)
            return {}
        return {name: one for name, one in found.items() if name.lower() not in _BUILT_IN}

    def _tools_changed(self) -> bool:
        before, self._announced = self._announced, self._registered()
        return before != self._announced

    async def _dispatch(
        self, name: str, given: Mapping[str, Any], progress: Progress | None
    ) -> Reply:
        self.workspace.refresh()
        if tool := self.tools.get(name.lower()):
            arguments = tool.parse(given)
            timeout = getattr(arguments, "timeout", limits.DEFAULT_TIMEOUT_SECONDS)
            return await tool.handler(Call(self.workspace, timeout, progress), arguments)
        if registered := self._registered().get(name):
            call = Call(self.workspace, limits.DEFAULT_TIMEOUT_SECONDS, progress)
            return await call_registered(call, registered, given)
        if name.lower() in _BUILT_IN:
            flag = "--read-only" if self.workspace.settings.read_only else "--tools"
            raise BridgeError(
                "unsupported", f"This server was started with {flag}, without {name}."
            )
        names = [one.name for one in self.listed()]
        raise BridgeError("bad-argument", f"There is no tool {name}. {suggest(name, names)}")

    async def call(
        self, name: str, given: Mapping[str, Any], progress: Progress | None = None
    ) -> Answer:
        """Run a tool. Whatever goes wrong, short of cancellation, there is an answer."""
        log.debug("%s %.500r", name, given)
        try:
            reply = await self._dispatch(name, given, progress)
        except BridgeError as error:
            reply = Reply.failure(error)
        except Exception as error:
            log.exception("%s failed", name)
            reply = Reply.failure(BridgeError("internal", f"{error!r}. The log has the details."))
        changed = self._tools_changed()
        notes = [*self._take_notes(), *self._job_notes(reply), *self._background_notes(reply)]
        return Answer(
            reply.fit(notes, self.workspace.texts), reply.is_error, reply.pictures, changed
        )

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
