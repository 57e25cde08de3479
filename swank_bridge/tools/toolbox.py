"""All the tools, and the one way to call them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import trio

from swank_bridge import limits
from swank_bridge.backends.lisply import ExtraTool
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.image import Image
from swank_bridge.images.job import State
from swank_bridge.images.lisply import drop_orphans, is_lisply, tell_of_ignored, wait_for_tools
from swank_bridge.images.registry import Registered
from swank_bridge.images.workspace import Workspace
from swank_bridge.tools.call import Call, Progress
from swank_bridge.tools.catalog import CORE, TOOLS
from swank_bridge.tools.declaration import Tool
from swank_bridge.tools.lisp_tool import call_registered
from swank_bridge.tools.lisply_tools import DOCS_TOOLS, extra_tools, forward
from swank_bridge.tools.reply import ALL_JOBS, Picture, Reply, shorten

log = logging.getLogger(__name__)

_INLINE_BACKGROUND = 600
_BACKEND_SECONDS = 2
_NAME_CHARACTERS = 64  # The most that some clients accept.
_BUILT_IN = {tool.name for tool in (*TOOLS, *DOCS_TOOLS)}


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


def _listed(tool: Tool) -> Listed:
    return Listed(tool.name, tool.description, tool.schema(), tool.read_only)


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
        self._prefix = f"{prefix}__" if (prefix := workspace.settings.tool_prefix) else ""
        self._announced = self._changeable()

    async def await_backend(self) -> None:
        """Give a backend a moment to list its tools: many clients ask for ours only once."""
        with trio.move_on_after(_BACKEND_SECONDS):
            await wait_for_tools(self.workspace)

    def listed(self) -> list[Listed]:
        tools = [*map(_listed, self.tools.values()), *self._changeable()]
        return [replace(one, name=self._prefix + one.name) for one in tools]

    def _changeable(self) -> list[Listed]:
        return [
            *map(_listed, self._docs_tools().values()),
            *(Listed(t.name, t.description, t.schema) for _, t in self._forwarded().values()),
            *(Listed(t.name, t.description, t.input_schema) for t in self._registered().values()),
        ]

    def _docs_tools(self) -> dict[str, Tool]:
        wanted = self._prefix or any(map(is_lisply, self.workspace.images.values()))
        return {tool.name: tool for tool in DOCS_TOOLS if wanted}

    def _forwarded(self) -> dict[str, tuple[Image, ExtraTool]]:
        """Return the backends' own tools. They may do anything, so they go with lisp_eval."""
        if "lisp_eval" not in self.tools or not (extras := extra_tools(self.workspace)):
            return {}
        registered = self._registered()
        return {
            name: found
            for name, found in extras.items()
            if name.lower() not in _BUILT_IN
            and len(self._prefix + name) <= _NAME_CHARACTERS
            and name not in registered
        }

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
        before, self._announced = self._announced, self._changeable()
        return before != self._announced

    async def _dispatch(
        self, name: str, given: Mapping[str, Any], progress: Progress | None
    ) -> Reply:
        await drop_orphans(self.workspace)
        self.workspace.refresh()
        if name.lower().startswith(self._prefix.lower()):
            name = name[len(self._prefix) :]
        timeout = self._default_timeout(name)
        if tool := self.tools.get(name.lower()) or self._docs_tools().get(name.lower()):
            arguments = tool.parse(given)
            if "timeout" in arguments.model_fields_set:
                timeout = getattr(arguments, "timeout", timeout)
            return await tool.handler(Call(self.workspace, timeout, progress), arguments)
        call = Call(self.workspace, timeout, progress)
        if registered := self._registered().get(name):
            return await call_registered(call, registered, given)
        await self.await_backend()
        if found := self._forwarded().get(name):
            return await forward(call, found[0], name, given)
        if name.lower() in (tool.name for tool in TOOLS):
            flag = "--read-only" if self.workspace.settings.read_only else "--tools"
            raise BridgeError(
                "unsupported", f"This server was started with {flag}, without {name}."
            )
        names = [one.name for one in self.listed()]
        raise BridgeError("bad-argument", f"There is no tool {name}. {suggest(name, names)}")

    def _default_timeout(self, name: str) -> float:
        settings = self.workspace.settings
        own = settings.eval_timeout if name.lower() == "lisp_eval" else None
        return own or settings.timeout or limits.DEFAULT_TIMEOUT_SECONDS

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
        tell_of_ignored(self.workspace)
        changed = self._tools_changed()
        notes = [*self._take_notes(), *self._job_notes(reply), *self._background_notes(reply)]
        text = reply.fit(notes, self.workspace.texts)
        self.workspace.texts.end_reply()
        return Answer(text, reply.is_error, reply.pictures, changed)

    def _take_notes(self) -> list[str]:
        notes = self.workspace.notes[:]
        self.workspace.notes.clear()
        return notes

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
