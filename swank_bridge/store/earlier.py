"""The journals that no bridge is writing: those of earlier sessions, and those set aside."""

import hashlib
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.folders import state_folder, state_home
from swank_bridge.locks import try_lock
from swank_bridge.store import files
from swank_bridge.store.entries import Entry, latest, numbered

log = logging.getLogger(__name__)


class Header(files.Versioned):
    image: str
    profile: str
    agent: str = "agent"  # The MCP client's name.
    beside: tuple[str, ...] = ()  # The journals that other bridges had open when it began.
    undone: tuple[str, ...] = ()  # The ids of the last entries undone. A checkpoint may have them.


@dataclass(frozen=True)
class Earlier:
    name: str
    header: Header
    entries: list[Entry]
    written: float
    path: Path | None

    @property
    def defines(self) -> bool:
        return not all(entry.only_loads for entry in self.entries)

    def describe(self) -> str:
        newest = latest(self.entries)
        labels = ", ".join(entry.label for entry in newest[-3:])
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.written))
        more = f"{len(newest) - 3} more, then " * (len(newest) > 3)
        return f"journal {self.name}, by {self.header.agent} at {when} ({more}{labels})"


def project_key(project: Path | None) -> str:
    digest = hashlib.sha256(os.fsencode(project or "")).hexdigest()[:12]
    return f"{project.name[:40] if project else 'no-project'}-{digest}"


def project_folder(kind: str, project: Path | None) -> Path:
    """Return the folder that holds a project's stored files of one kind."""
    return state_folder(kind, project_key(project))


def name_of(path: Path) -> str:
    return path.stem.rpartition("-")[2]


def journal_paths(project: Path | None) -> tuple[list[Path], list[Path]]:
    """Return the journals that no bridge is writing, newest first, and those that one is."""
    ages, busy = {}, []
    for path in (state_home() / "journals" / project_key(project)).glob("*.jsonl"):
        try:
            if (lock := try_lock(path.with_suffix(".lock"))) is None:
                busy.append(path)
                continue
            os.close(lock)
            ages[path] = path.stat().st_mtime_ns
        except OSError as error:
            log.warning("The journal %s is passed over: %s", path, error)
    return sorted(ages, key=ages.__getitem__, reverse=True), busy


def read_all(project: Path | None) -> tuple[list[Earlier], list[str]]:
    """Return the earlier journals, newest first, and a sentence on each that cannot be read."""
    found, unreadable = [], []
    for path in journal_paths(project)[0]:
        try:
            first, *lines = path.read_bytes().split(b"\n")
            header = files.parse(Header, first)
            entries = [files.parse(Entry, line) for line in lines[:-1]]  # The last may be torn.
            if not all(entry.number for entry in entries):
                entries = numbered(entries)
            found.append(Earlier(name_of(path), header, entries, path.stat().st_mtime, path))
        except (files.Unreadable, OSError) as error:
            unreadable.append(f"The journal {path} is left unread, since {error}.")
            log.warning(unreadable[-1])
    return [one for one in found if one.entries], unreadable


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".lock").unlink(missing_ok=True)
