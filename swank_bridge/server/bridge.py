"""Putting a bridge together: the workspace, the tools, and Lisply plugged into both."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.settings import Settings
from swank_bridge.images.workspace import Workspace, open_workspace
from swank_bridge.lisply.plan import Plan
from swank_bridge.lisply.plugin import Lisply
from swank_bridge.toolkit.declaration import Tool
from swank_bridge.toolkit.toolbox import Toolbox
from swank_bridge.tools import catalog
from swank_bridge.tools.lisp_tool import RegisteredTools, lisp_tool


def built_in_tools(lisply: Lisply | None = None) -> tuple[Tool, ...]:
    """Return the tools in the order in which clients list them."""
    return (*catalog.TOOLS, (lisply or Lisply()).web.request_tool)


def _choose_tools(tools: tuple[Tool, ...], settings: Settings) -> list[Tool]:
    """Return the tools that --tools and --read-only ask for. `lisp_` may be left off a name."""
    sets = {"all": tools, "core": catalog.CORE} | {tool.name: (tool,) for tool in tools}
    chosen: set[str] = set()
    for word in settings.tools.lower().replace(",", " ").split() or [""]:
        if (named := sets.get(word) or sets.get(f"lisp_{word}")) is None:
            raise BridgeError("bad-argument", f"--tools has no {word!r}. {suggest(word, sets)}")
        chosen.update(tool.name for tool in named)
    return [t for t in tools if t.name in chosen and (t.read_only or not settings.read_only)]


def _outlives_us(workspace: Workspace, name: str) -> bool:
    image = workspace.images.get(name)
    return image is not None and (image.origin.kept or not image.origin.owned)


@contextlib.asynccontextmanager
async def open_bridge(settings: Settings, plan: Plan | None = None) -> AsyncIterator[Toolbox]:
    """`plan` is for `swank-bridge lisply`, and says where its first image is."""
    lisply = Lisply(plan)
    tools = built_in_tools(lisply)
    offered = _choose_tools(tools, settings)
    async with open_workspace(settings) as workspace:
        workspace.context.outlives_us = partial(_outlives_us, workspace)
        toolbox = Toolbox(workspace, tools, offered)
        if lisp_tool in offered:
            toolbox.sources.append(RegisteredTools(workspace))
        lisply.plug_into(toolbox)
        toolbox.tools_changed()  # A client starts from the list as it is now.
        yield toolbox
