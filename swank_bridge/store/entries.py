"""The entries of a journal, and which of them a replay needs."""

import secrets
from collections.abc import Iterable

from pydantic import Field

from swank_bridge import limits
from swank_bridge.store import files

_LOADERS = {"LOAD", "LOAD-ASD", "LOAD-FILE", "LOAD-LIBRARY", "LOAD-SYSTEM", "QUICKLOAD", "REQUIRE"}


class Patch(files.Stored):
    """An edit made `old` into `new`, between the texts `lead` and `trail`."""

    lead: str
    old: str
    new: str
    trail: str


class Hunk(Patch):
    at: int  # Where `new` starts, once the hunks before it have been made.


class Renaming(files.Stored):
    """Symbols of the package `home` were renamed, in all the files at once."""

    home: str
    names: tuple[tuple[str, str], ...]  # Old and new. The first is the one that was asked for.
    hunks: tuple[tuple[str, tuple[Hunk, ...]], ...]  # For each file, by its full name.


class Entry(files.Stored):
    label: str
    code: str  # Empty if there is nothing to evaluate.
    package: str
    life: str  # The random id of the Lisp process in which it was evaluated.
    file: str | None = None  # Where an edit put it. That file may have a newer version by now.
    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    number: int = 0  # Of its change, which may have several entries.
    undo: str | None = None  # What the Lisp of that life calls the change.
    replaced: str = ""
    # "compiled", or "filed" if from a file's text, or "lost" if no code can make it again.
    how: str = ""
    patch: Patch | None = None
    renaming: Renaming | None = None
    fatal: bool = False  # Whether replaying it has killed a Lisp.

    @property
    def subject(self) -> tuple[str, str]:
        """What two versions of one definition have in common."""
        return self.package, self.label

    @property
    def yields_to_file(self) -> bool:
        """Whether it only records that a sync has put a file's version in the agent's place."""
        return self.how == "filed" and not (self.code or self.undo or self.patch)

    @property
    def patches(self) -> list[Patch]:
        hunks = self.renaming.hunks if self.renaming else ()
        return [self.patch] if self.patch else [one for _, some in hunks for one in some]

    @property
    def only_loads(self) -> bool:
        return self.label.partition(" ")[0].upper() in _LOADERS


def latest(entries: Iterable[Entry]) -> list[Entry]:
    """Return the last entry for each thing defined, in the order of those entries."""
    found: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        found.pop(entry.subject, None)
        found[entry.subject] = entry
    return list(found.values())


def still_needed(entries: list[Entry]) -> list[Entry]:
    """Return the entries without those old versions that neither a replay nor undo needs.

    A package, macro or class must come before what uses it, however often it is defined later.
    So the first version of each definition stays. So does any version that was the current one
    when the last version of some other definition was evaluated.
    """
    newest = {entry.id for entry in latest(entries)}
    wanted = {one.id for one in entries[-limits.UNDOABLE_CHANGES :] if one.undo or one.patches}
    wanted.update({entry.subject: entry.id for entry in reversed(entries)}.values())
    kept: list[Entry] = []
    superseded: set[tuple[str, str]] = set()  # Redefined before the next last version.
    for entry in reversed(entries):
        if entry.id in newest:
            superseded.clear()
        if entry.subject not in superseded or entry.id in wanted:
            kept.append(entry)
        superseded.add(entry.subject)
    return kept[::-1]


def numbered(entries: Iterable[Entry]) -> list[Entry]:
    """Number the changes from 1. Neighbours that had one number still have."""
    result: list[Entry] = []
    number = before = 0
    for entry in entries:
        number += entry.number != before or not before
        before = entry.number
        result.append(entry.model_copy(update={"number": number}))
    return result


def characters(entries: Iterable[Entry]) -> int:
    return sum(
        len(one.code) + sum(len(patch.old) + len(patch.new) for patch in one.patches)
        for one in entries
    )
