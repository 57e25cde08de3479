"""The Lisp functions that an agent has registered as tools, stored for each project."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from swank_bridge.errors import BridgeError
from swank_bridge.folders import replace_file, state_home
from swank_bridge.images.journal import Entry, latest, project_folder, project_key
from swank_bridge.locks import exclusively

FORMAT = 1

_WORD = re.compile(r"[^\s()'`,\":#]+")
_NAMED = re.compile(r"(DEF\S*) (\(SETF \S+\)|[^\s,]+)")


class Need(BaseModel):
    """A journalled form that a tool depends on. One that only sets things up has no name."""

    model_config = ConfigDict(frozen=True)

    name: str | None
    package: str
    code: str
    label: str = "SET-UP"  # The journal's.
    yields: bool = False  # Whether a version that the set-up loads is the newer.


class Registered(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    description: str
    input_schema: dict[str, Any]
    code: str
    package: str
    profile: str
    needs: tuple[Need, ...] = ()


class _Stored(BaseModel):
    format: int
    tools: tuple[Registered, ...]


class Registry:
    """Several bridges may share the file, so it is read again whenever it has changed."""

    def __init__(self, project: Path | None) -> None:
        self._project = project
        self.path = state_home() / "tools" / project_key(project) / "tools.json"
        self._stamp: tuple[int, int] | None = None
        self._tools: dict[str, Registered] = {}

    def tools(self) -> dict[str, Registered]:
        try:
            status = self.path.stat()
            if (stamp := (status.st_mtime_ns, status.st_ino)) != self._stamp:
                self._tools, self._stamp = self._read(), stamp
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise BridgeError(
                "storage",
                f"The registered tools in {self.path} cannot be read: {cause}. The file is kept "
                "as it is; mend it or move it away.",
            ) from None
        return self._tools

    def _read(self) -> dict[str, Registered]:
        stored = json.loads(self.path.read_text(encoding="utf-8-sig"))
        if isinstance(stored, dict) and stored.get("format") != FORMAT:
            raise ValueError(f"its format is {stored.get('format')}, and this version reads 1")
        return {tool.name: tool for tool in _Stored.model_validate(stored).tools}

    async def put(self, name: str, tool: Registered | None) -> None:
        """Add, replace or, with None, remove a tool."""
        try:
            async with exclusively(project_folder("tools", self._project) / "lock"):
                tools = {**self.tools(), name: tool}
                stored = _Stored(format=FORMAT, tools=tuple(filter(None, tools.values())))
                replace_file(self.path, json.dumps(stored.model_dump(), indent=2) + "\n")
        except OSError as error:
            raise BridgeError("storage", f"The tool cannot be stored: {error}") from error


def needs_of(code: str, entries: Iterable[Entry], known: Iterable[Need] = ()) -> tuple[Need, ...]:
    """Return the definitions that `code` mentions, those that they mention, and all set-up.

    It goes by words, so it may take too much, which is harmless. Entries replace what is `known`.
    """
    newest = latest(entries)
    reloads = [n for n, one in enumerate(newest) if one.label.startswith("RELOAD ")]
    fresh = [
        Need(
            name=_name(one.label),
            package=one.package,
            code=one.code,
            label=one.label,
            yields=one.file is not None or n < max(reloads, default=0),
        )
        for n, one in enumerate(newest)
        if n not in reloads
    ]
    renewed = {(need.name or need.code, need.package) for need in fresh}
    old = [one for one in known if (one.name or one.code, one.package) not in renewed]
    candidates = [*old, *fresh]
    words, chosen = _words(code), {need for need in candidates if need.name is None}
    while more := [one for one in candidates if one not in chosen and _serves(one, words)]:
        chosen.update(more)
        words.update(*(_words(need.code) for need in more))
    # Packages and libraries first: a definition that is kept may be older than they are.
    return tuple(sorted((one for one in candidates if one in chosen), key=lambda n: bool(n.name)))


def names_in(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    """Return the name and package of each thing that the entries define."""
    return [(name, one.package) for one in latest(entries) if (name := _name(one.label))]


def _name(label: str) -> str | None:
    match = _NAMED.match(label)
    return match[2] if match and match[1] != "DEFPACKAGE" else None


def _words(code: str) -> set[str]:
    return set(_WORD.findall(code.upper()))


def _serves(need: Need, words: set[str]) -> bool:
    name = _WORD.findall((need.name or "").upper())[-1:]
    if re.match(r"\((defstruct|defclass|define-condition)\b", need.code, re.IGNORECASE):
        # These define accessors and constructors too.
        if any(part in word for part in name for word in words):
            return True
        name += re.findall(r":(?:ACCESSOR|READER|WRITER)\s+([^\s()]+)", need.code.upper())
    return not words.isdisjoint(name)
