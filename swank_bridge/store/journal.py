"""The definitions that an agent has made in one image, on disk.

A journal is JSON lines: a header, then an entry for each definition, in order. An entry is
appended before the agent hears of it, and a last line that a crash has torn is passed over.
A bridge holds a lock on each journal that it writes; one without a lock is an earlier session's.
"""

import hashlib
import logging
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from swank_bridge import limits
from swank_bridge.folders import replace_file, state_folder
from swank_bridge.locks import try_lock
from swank_bridge.store import files

log = logging.getLogger(__name__)


class _Header(files.Versioned):
    image: str
    profile: str


class Entry(files.Stored):
    label: str
    code: str
    package: str
    life: str  # The random id of the Lisp process in which it was evaluated.
    file: str | None = None  # Where an edit put it. That file may have a newer version by now.


def latest(entries: Iterable[Entry]) -> list[Entry]:
    """Return the last entry for each thing defined, in the order of those entries."""
    found: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        found.pop((entry.package, entry.label), None)
        found[entry.package, entry.label] = entry
    return list(found.values())


def _still_needed(entries: list[Entry]) -> list[Entry]:
    """Return the entries without those old versions that a replay can do without.

    A package, macro or class must come before what uses it, however often it is defined later.
    So the first version of each definition stays. So does any version that was the current one
    when the last version of some other definition was evaluated.
    """
    first: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        first.setdefault((entry.package, entry.label), entry)
    newest = {id(entry) for entry in latest(entries)}
    kept: list[Entry] = []
    superseded: set[tuple[str, str]] = set()  # Redefined before the next last version.
    for entry in reversed(entries):
        key = entry.package, entry.label
        if id(entry) in newest:
            superseded.clear()
        if key not in superseded or entry is first[key]:
            kept.append(entry)
        superseded.add(key)
    return kept[::-1]


def _characters(entries: list[Entry]) -> int:
    return sum(len(entry.code) for entry in entries)


def project_key(project: Path | None) -> str:
    digest = hashlib.sha256(os.fsencode(project or "")).hexdigest()[:12]
    return f"{project.name[:40] if project else 'no-project'}-{digest}"


def project_folder(kind: str, project: Path | None) -> Path:
    """Return the folder that holds a project's stored files of one kind."""
    return state_folder(kind, project_key(project))


class Journal:
    def __init__(self, project: Path | None, image: str, profile: str) -> None:
        self.entries: list[Entry] = []
        self.added = 0  # How many entries were ever added, including those since dropped.
        self.path: Path | None = None  # There is no file until there is an entry.
        self.unreadable: list[str] = []  # A sentence on each file that `earlier` last passed over.
        self._project = project
        self._header = _Header(image=image, profile=profile)
        self._lock: int | None = None
        self._size = 0
        self._compact_at = limits.JOURNAL_GROWTH  # Old versions are dropped at this many entries.
        self._intact = True  # Whether the file holds just what `entries` does.

    def add(self, entry: Entry) -> int:
        """Record a definition. Return how many old ones had to be dropped to make room."""
        if self.entries and self.entries[-1] == entry:
            return 0
        self.entries.append(entry)
        self.added += 1
        self._size += len(entry.code)
        if self._size > limits.JOURNAL_CHARACTERS or len(self.entries) >= self._compact_at:
            return self._shrink()
        if self.path is None or not self._intact or not self.path.exists():
            self._rewrite()
        else:
            self._intact = False
            with self.path.open("a", encoding="utf-8") as file:
                file.write(files.line(entry))
            self._intact = True
        return 0

    def revive(self, revived: Iterable[Entry], life: str) -> None:
        """Record that these entries have been replayed into the image of this `life`."""
        done = {id(entry) for entry in revived}
        self.entries = [
            e.model_copy(update={"life": life}) if id(e) in done else e for e in self.entries
        ]
        self._rewrite()

    def file_under(self, file: str, text: str, since: int) -> None:
        """Set `file` on the entries in `text` that have come since `added` was `since`."""
        if count := self.added - since:
            self.entries[-count:] = [
                entry.model_copy(update={"file": file}) if entry.code in text else entry
                for entry in self.entries[-count:]
            ]
            self._rewrite()

    def earlier(self, life: str | None = None) -> tuple[Path, list[Entry]] | None:
        """Find the newest abandoned journal of this image's name, or else of this `life`."""
        self.unreadable = []
        for path in self._abandoned():
            try:
                header, entries = _read(path)
            except files.Unreadable as error:
                self.unreadable.append(f"The journal {path} is left unread, since {error}.")
                log.warning(self.unreadable[-1])
                continue
            if entries and (
                any(e.life == life for e in entries) if life else header == self._header
            ):
                return path, entries
        return None

    def adopt(self, life: str | None = None) -> None:
        """Go on with an earlier session's journal, if this one is empty and there is one."""
        if not self.entries and (found := self.earlier(life)):
            self._lock = try_lock(found[0].with_suffix(".lock"))
            if self._lock is not None:
                self.path, self.entries = found
                self._size = _characters(self.entries)
                self._compact_at = len(self.entries) + limits.JOURNAL_GROWTH
                self._intact = False

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _shrink(self) -> int:
        full = self._size > limits.JOURNAL_CHARACTERS
        room = limits.JOURNAL_CHARACTERS * 3 // 4 if full else limits.JOURNAL_CHARACTERS
        self.entries = _still_needed(self.entries)
        if _characters(self.entries) > room:
            self.entries = latest(self.entries)
        self._size = _characters(self.entries)
        dropped = 0
        while self._size > room:
            self._size -= len(self.entries.pop(0).code)
            dropped += 1
        self._compact_at = len(self.entries) + limits.JOURNAL_GROWTH
        self._rewrite()
        return dropped

    def _rewrite(self) -> None:
        self._intact = False
        folder = project_folder("journals", self._project)
        if self.path is None:
            for old in self._abandoned()[limits.JOURNALS_PER_PROJECT :]:
                old.unlink(missing_ok=True)
                old.with_suffix(".lock").unlink(missing_ok=True)
            self.path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}.jsonl"
            self._lock = try_lock(self.path.with_suffix(".lock"))
        replace_file(self.path, "".join(map(files.line, [self._header, *self.entries])))
        self._intact = True

    def _abandoned(self) -> list[Path]:
        """Return the journals that no bridge is writing, newest first."""
        ages = {}
        for path in project_folder("journals", self._project).glob("*.jsonl"):
            if (lock := try_lock(path.with_suffix(".lock"))) is not None:
                os.close(lock)
                if path.exists():
                    ages[path] = path.stat().st_mtime_ns
        return sorted(ages, key=ages.__getitem__, reverse=True)


def _read(path: Path) -> tuple[_Header, list[Entry]]:
    first, *lines = path.read_bytes().split(b"\n")
    return files.parse(_Header, first), [files.parse(Entry, line) for line in lines[:-1]]
