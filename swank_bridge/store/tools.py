"""The Lisp functions that an agent has registered as tools, stored for each project."""

from pathlib import Path
from typing import Any

from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_home
from swank_bridge.locks import exclusively
from swank_bridge.store import files
from swank_bridge.store.earlier import project_folder, project_key


class Need(files.Stored):
    """A journalled form that a tool depends on. One that only sets things up has no name."""

    name: str | None
    package: str
    code: str
    label: str = "SET-UP"  # As in its journal entry.
    yields: bool = False  # Whether to skip it if loading the set-up forms defines the same name.


class Registered(files.Stored):
    name: str
    description: str
    input_schema: dict[str, Any]
    code: str
    package: str
    profile: str
    needs: tuple[Need, ...] = ()


class _Tools(files.Versioned):
    tools: tuple[Registered, ...]


class Registry:
    """Several bridges may share the file, so it is read again whenever it has changed."""

    def __init__(self, project: Path | None, *, on_disk: bool = True) -> None:
        self.on_disk = on_disk  # Otherwise a new tool lasts only as long as this bridge.
        self._unsaved: dict[str, Registered] = {}
        self._project = project
        self.path = state_home() / "tools" / project_key(project) / "tools.json"
        self._stamp: tuple[int, int] | None = None
        self._tools: dict[str, Registered] = {}

    def tools(self) -> dict[str, Registered]:
        return self._stored() | self._unsaved

    def _stored(self) -> dict[str, Registered]:
        try:
            status = self.path.stat()
            if (stamp := (status.st_mtime_ns, status.st_ino)) != self._stamp:
                tools = files.read(_Tools, self.path).tools
                self._tools, self._stamp = {tool.name: tool for tool in tools}, stamp
        except FileNotFoundError:
            return {}
        except (OSError, files.Unreadable) as error:
            raise BridgeError(
                "storage", f"The registered tools in {self.path} cannot be read: {error}."
            ) from None
        return self._tools

    async def put(self, name: str, tool: Registered | None) -> None:
        """Add, replace or, with None, remove a tool."""
        if tool and not self.on_disk:
            self._unsaved[name] = tool
            return
        if self._unsaved.pop(name, None) and name not in self._stored():
            return
        try:
            async with exclusively(project_folder("tools", self._project) / "lock"):
                tools = {**self._stored(), name: tool}
                files.write(self.path, _Tools(tools=tuple(filter(None, tools.values()))))
        except OSError as error:
            raise BridgeError("storage", f"The tool cannot be stored: {error}") from error
