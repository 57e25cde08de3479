"""Taking the project from the folders that a client says it has open, which MCP calls roots."""

import logging
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import trio
from mcp import MCPError, types
from mcp.server.session import ServerSession
from pydantic import ValidationError

from swank_bridge.errors import BridgeError
from swank_bridge.folders import may_be_project
from swank_bridge.images import moving
from swank_bridge.images.workspace import Workspace

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 3


class Roots:
    """Asks once, and again after the client has said that they changed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = trio.Lock()
        self._stale = True
        self._known: list[Path] = []

    async def changed(self, _context: object, _params: object) -> None:
        self._stale = True

    async def follow(self, session: ServerSession) -> None:
        if not (self._stale or self._lock.locked()):
            return
        async with self._lock:  # Calls that arrive together all wait for the one answer.
            stale, self._stale = self._stale, False
            client = session.client_params
            offered = client is not None and client.capabilities.roots is not None
            if stale and offered and not moving.fixed_by(self._workspace.settings):
                folders = await _ask(session)
                if folders and folders != self._known:  # Or the agent's own choice stands.
                    self._known = folders
                    with trio.CancelScope(shield=True):
                        await self._enter(folders)

    async def _enter(self, folders: list[Path]) -> None:
        workspace = self._workspace
        project = workspace.settings.project
        if project and any(map(project.is_relative_to, folders)):
            return
        try:
            left = await moving.move(workspace, folders[0])
        except BridgeError as error:
            workspace.context.note(f"The client's folder is not the project. {error.message}")
            return
        if left or folders[1:]:
            others = f" The client also has {', '.join(map(str, folders[1:5]))}: see lisp_image "
            workspace.context.note(
                moving.describe(workspace, left) + f"{others}project." * bool(folders[1:])
            )


async def _ask(session: ServerSession) -> list[Path]:
    """Return those of the client's roots that are folders of this machine."""
    try:
        with trio.fail_after(_ANSWER_SECONDS):
            answer = await session.send_request(types.ListRootsRequest(), types.ListRootsResult)
    except (MCPError, ValidationError, trio.TooSlowError) as error:
        log.info("The client gave no roots: %r", error)
        return []
    return [folder for root in answer.roots if (folder := _folder(str(root.uri)))]


def _folder(uri: str) -> Path | None:
    parts = urlsplit(uri)
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        return None
    try:
        path = Path(url2pathname(parts.path)).resolve()
        return path if path.is_dir() and may_be_project(path) else None
    except (OSError, RuntimeError, ValueError):
        return None
