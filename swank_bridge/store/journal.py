"""The changes that an agent has made in one image, on disk.

A journal is JSON lines: a header, then an entry for each definition, in order. An entry is
appended before the agent hears of it, and a last line that a crash has torn is passed over.
A bridge holds a lock on each journal that it writes; one without a lock is an earlier one.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.folders import replace_file
from swank_bridge.locks import try_lock
from swank_bridge.store import earlier, files
from swank_bridge.store.earlier import Earlier, Header, project_folder
from swank_bridge.store.entries import Entry, characters, latest, numbered, still_needed

__all__ = ["Entry", "Journal", "Mark", "choices", "latest"]


class Mark(files.Stored):
    """What a journal's image had at one moment: by each entry's id, its id for undo."""

    entries: dict[str, str | None] = {}  # noqa: RUF012


class Journal:
    def __init__(
        self,
        project: Path | None,
        image: str,
        profile: str,
        *,
        on_disk: bool = True,
        warn: Callable[[str], None] = lambda _text: None,
    ) -> None:
        self.entries: list[Entry] = []
        self.header = Header(image=image, profile=profile)
        self.added = 0  # How many entries were ever added, including those since dropped.
        self.path: Path | None = None  # There is no file until there is an entry.
        self.unreadable: list[str] = []  # A sentence on each file that `earlier` last passed over.
        self.aside: Earlier | None = None  # What it held before the last restart without replay.
        self._project, self._on_disk, self._warn = project, on_disk, warn
        self._lock: int | None = None
        self._number = 0
        self._size = 0
        self._compact_at = limits.JOURNAL_GROWTH  # Old versions are dropped at this many entries.
        self._intact = True  # Whether the file holds just what `entries` does.

    # Changing it

    def add(self, entry: Entry) -> int:
        """Record a definition. Return how many old ones had to be dropped to make room."""
        last = self.entries[-1] if self.entries else None
        if last and _same(entry, last, "life", "undo"):
            if not entry.patch and _same(entry, last, "label", "package", "code"):
                return 0
            self._number -= entry.undo is not None  # It is a part of the same change.
        self._number += 1
        self.entries.append(entry := entry.model_copy(update={"number": self._number}))
        self.added += 1
        self._size += characters([entry])
        if self._size > limits.JOURNAL_CHARACTERS or len(self.entries) >= self._compact_at:
            return self._shrink()
        if self.path is None or not self._intact or not self.path.exists():
            self._save()
        else:
            with self._writing(), self.path.open("a", encoding="utf-8") as file:
                file.write(files.line(entry))
        return 0

    def since(self, added: int) -> list[Entry]:
        """Return the entries that have come since `self.added` was `added`."""
        return self.entries[max(0, len(self.entries) - (self.added - added)) :]

    def amend(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Set fields of entries, by their ids."""
        if changes:
            self.entries = [
                one.model_copy(update=changes[one.id]) if one.id in changes else one
                for one in self.entries
            ]
            self._save()

    def drop(self, entries: Iterable[Entry], *, undone: bool = False) -> None:
        ids = [entry.id for entry in entries]
        self.entries = [one for one in self.entries if one.id not in ids]
        if undone:
            self.sign(undone=(*self.header.undone, *ids)[-limits.UNDOABLE_CHANGES :])
        self._save()

    def sign(self, **fields: Any) -> None:
        """Set fields of the header. They are stored when the file is next written whole."""
        self.header = self.header.model_copy(update=fields)

    # Checkpoints

    def mark(self, life: str) -> Mark:
        """Say what the Lisp of this `life` has now."""
        return Mark(entries={one.id: one.undo for one in self.entries if one.life == life})

    def resume(self, mark: Mark, life: str) -> list[str]:
        """Record that the image of this `life` began with what `mark` says.

        Return the ids for undo, newest first, of what it has and the agent has since undone.
        """
        if not any(entry.id in mark.entries for entry in self.entries):
            for one in self.earlier():
                if any(entry.id in mark.entries for entry in one.entries):
                    self.take(one)
                    break
        self.amend({key: {"life": life, "undo": undo} for key, undo in mark.entries.items()})
        undone = [mark.entries.get(key) for key in self.header.undone]
        return list(dict.fromkeys(filter(None, undone)))

    # Earlier journals

    def earlier(self) -> list[Earlier]:
        """Return the earlier journals of this image's name, newest first."""
        found, self.unreadable = earlier.read_all(self._project)
        mine = [one for one in found if _same(one.header, self.header, "image", "profile")]
        return [self.aside, *mine] if self.aside and not self.aside.path else mine

    def to_replay(self, name: str | None = None) -> Earlier | None:
        """Return the earlier journal that a replay should take as well, if any.

        Unless one is named, that is the newest, and only while this one defines nothing.
        """
        found = self.earlier()
        if name:
            if named := next((one for one in found if one.name == name.lower()), None):
                return named
            raise BridgeError("not-found", f"There is no journal {name}. {choices(found)}".strip())
        if self.aside:  # The agent chose to start afresh, and has not begun to.
            return None if self.entries else next(iter(found), None)
        if not all(entry.only_loads for entry in self.entries):
            return None
        found = [one for one in found if one.defines] or ([] if self.entries else found)
        rivals = [one for one in found if _overlap(one, found[0])]
        rivals = [one for one in rivals if one.header.agent == self.header.agent] or rivals
        if len(rivals) > 1:
            raise BridgeError(
                "bad-argument",
                "Several bridges were at work here at once, and which journal is yours cannot "
                f"be told. Nothing was done. {choices(rivals)}",
            )
        return next(iter(rivals), None)

    def adopt(self, life: str) -> None:
        """Go on with the journal that an earlier session kept in the Lisp of this `life`."""
        for one in () if self.entries else earlier.read_all(self._project)[0]:
            if any(entry.life == life for entry in one.entries) and self.take(one):
                return

    def take(self, other: Earlier) -> bool:
        """Put an earlier journal's entries before ours, unless another bridge has been quicker."""
        lock = None
        if other.path and self._on_disk:
            lock = try_lock(other.path.with_suffix(".lock"))
            if lock is None:
                return False
        theirs = {one.id for one in other.entries}
        own = [
            one.model_copy(update={"number": one.number + other.entries[-1].number})
            for one in self.entries
            if one.id not in theirs  # After a restore, both have what the checkpoint holds.
        ]
        self.entries = numbered(other.entries + own) if own else list(other.entries)
        self.aside = None
        self.sign(undone=(*other.header.undone, *self.header.undone)[-limits.UNDOABLE_CHANGES :])
        self._number = max(entry.number for entry in self.entries)
        self._compact_at = len(self.entries) + limits.JOURNAL_GROWTH
        obsolete = None
        if lock is not None:
            self.close()
            obsolete, self.path, self._lock = self.path, other.path, lock
        self._save()
        if obsolete and self._intact:
            earlier.remove(obsolete)
        return True

    def set_aside(self) -> None:
        """Begin again with no entries. Those so far become an earlier journal."""
        if self.entries:
            path = self.path if self._intact else None
            name = earlier.name_of(path) if path else secrets.token_hex(4)
            self.aside = Earlier(name, self.header, self.entries, time.time(), path)
            self.close()
            self.entries, self.path, self._number, self._size = [], None, 0, 0
        self.sign(undone=())  # Or a replay would start from a checkpoint that has them.
        self._save()

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    # Writing

    def _shrink(self) -> int:
        full = self._size > limits.JOURNAL_CHARACTERS
        room = limits.JOURNAL_CHARACTERS * 3 // 4 if full else limits.JOURNAL_CHARACTERS
        self.entries = still_needed(self.entries)
        if characters(self.entries) > room:
            self.entries = latest(self.entries)
        self._size = characters(self.entries)
        dropped = 0
        while self._size > room:
            self._size -= characters([self.entries.pop(0)])
            dropped += 1
        self._compact_at = len(self.entries) + limits.JOURNAL_GROWTH
        self._save()
        return dropped

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._intact = False
            yield
            self._intact = True
        except OSError as error:
            self._warn(f"Definitions are not being saved to disk, only in memory: {error}")

    def _save(self) -> None:
        self._size = characters(self.entries)
        if not self._on_disk or not (self.entries or self.path):
            return
        with self._writing():
            folder = project_folder("journals", self._project)
            if self.path is None:
                abandoned, busy = earlier.journal_paths(self._project)
                for old in abandoned[limits.JOURNALS_PER_PROJECT :]:
                    earlier.remove(old)
                self.sign(beside=tuple(map(earlier.name_of, busy)))
                path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}.jsonl"
                self._lock, self.path = try_lock(path.with_suffix(".lock")), path
            replace_file(self.path, "".join(map(files.line, [self.header, *self.entries])))


def choices(journals: list[Earlier]) -> str:
    """Say how to replay each of some earlier journals."""
    if not journals:
        return ""
    named = "; ".join(one.describe() for one in journals[:4])
    return f"lisp_image restart with replay=true and label=NAME takes in an earlier one: {named}."


def _same(one: files.Stored, other: files.Stored, *names: str) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in names)


def _overlap(one: Earlier, other: Earlier) -> bool:
    return one is other or one.name in other.header.beside or other.name in one.header.beside
