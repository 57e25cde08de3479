"""Checkpoints on disk. Each is a core and a JSON record, which is written last.

A core without a record is being written, if a bridge holds its lock, or else is rubbish.
"""

import contextlib
import glob
import hashlib
import logging
import os
import secrets
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from swank_bridge import limits
from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_home
from swank_bridge.locks import try_lock
from swank_bridge.store import files
from swank_bridge.store.earlier import project_folder, project_key
from swank_bridge.store.journal import Mark

log = logging.getLogger(__name__)

_AUTOMATIC_PER_LIFE = 2  # More would push out the last one of a Lisp that has crashed.


class Seal(files.Stored):
    """What a core was when it was complete."""

    size: int
    modified: int  # In nanoseconds. While this is the same, the checksum need not be computed.
    checksum: int


class Checkpoint(files.Versioned):
    label: str
    automatic: bool
    image: str  # As its journal names it.
    profile: str
    taken: float = Field(ge=0, lt=1e11)
    used: float  # When it was taken, or last restored.
    lives: tuple[str, ...] = Field(min_length=1)  # Its original's, then those started from it.
    mark: Mark
    package: str
    threads: tuple[str, ...]
    locks: tuple[str, ...]
    lisp: str
    program: str
    program_digest: str
    options: tuple[str, ...]
    seal: Seal
    file: Path = Field(exclude=True)  # The record.

    @property
    def core(self) -> Path:
        return self.file.with_suffix(".core")

    def describe(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.taken))
        return f"checkpoint {self.label} ({self.image} at {when}, {self.seal.size / 1e6:,.0f} MB)"

    def save(self) -> None:
        files.write(self.file, self)

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)
        self.core.unlink(missing_ok=True)

    def fault(self) -> str | None:
        """Say why it cannot be started, if that can be told. This may read all of the core."""
        try:
            if digest(self.program) != self.program_digest:
                return f"it needs {self.lisp}, and {self.program} is another program now"
            facts = self.core.stat()
            touched = facts.st_mtime_ns != self.seal.modified
            if facts.st_size != self.seal.size or (
                touched and _checksum(self.core) != self.seal.checksum
            ):
                return f"its core {self.core} is damaged"
        except OSError as error:
            return f"{error.filename} cannot be read: {error.strerror}"
        return None


def digest(program: str) -> str:
    with Path(program).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(core: Path) -> int:
    checksum = 0
    with core.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def seal(core: Path) -> Seal:
    """Make a new core private and durable."""
    core.chmod(0o600)
    with core.open("rb") as file:
        os.fsync(file.fileno())
    facts = core.stat()
    return Seal(size=facts.st_size, modified=facts.st_mtime_ns, checksum=_checksum(core))


def _read(pattern: str) -> tuple[list[Checkpoint], list[str]]:
    found, unreadable = [], []
    for path in (state_home() / "checkpoints").glob(pattern):
        try:
            found.append(files.read(Checkpoint, path, file=path))
        except FileNotFoundError:
            continue  # Another bridge has just dropped it.
        except (OSError, files.Unreadable) as error:
            unreadable.append(f"The checkpoint {path} is left unread, since {error}.")
            log.warning(unreadable[-1])
    return sorted(found, key=lambda one: one.taken, reverse=True), unreadable


def read_all(project: Path | None) -> tuple[list[Checkpoint], list[str]]:
    """Return a project's checkpoints, newest first, and a sentence on each unreadable one."""
    return _read(f"{glob.escape(project_key(project))}/*.json")


def next_label(project: Path | None, stem: str) -> str:
    ends = (one.label.removeprefix(f"{stem}-") for one in read_all(project)[0])
    return f"{stem}-{max((int(end) for end in ends if end.isdecimal()), default=0) + 1}"


@contextlib.contextmanager
def new_core(project: Path | None) -> Iterator[Path]:
    """Yield the path for a core. The core stays only if it has a record when the block ends."""
    folder = project_folder("checkpoints", project)
    for leftover in folder.parent.glob("*/*.lock"):  # Of a bridge that was killed.
        if (lock := try_lock(leftover)) is not None:
            _finish(leftover, lock)
    # It is locked before it has its name, or another bridge could take it for a leftover.
    unnamed = folder / secrets.token_hex(6)
    lock = try_lock(unnamed)
    assert lock is not None
    path = unnamed.rename(unnamed.with_suffix(".lock"))
    try:
        yield path.with_suffix(".core")
    finally:
        _finish(path, lock)


def _finish(path: Path, lock: int) -> None:
    try:
        if not path.with_suffix(".json").exists():
            path.with_suffix(".core").unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    finally:
        os.close(lock)


def keep(new: Checkpoint) -> list[Checkpoint]:
    """Store a checkpoint whose core is complete. Drop and return those that it pushes out.

    An automatic one pushes out only automatic ones. None pushes out what was asked for in
    another project.
    """
    old = _read("*/*.json")[0]
    here = [one for one in old if one.file.parent == new.file.parent]
    dropped = [one for one in here if one.label == new.label]
    alike = [one for one in here if one.automatic == new.automatic and one not in dropped]
    if new.automatic:
        own = [one for one in alike if one.lives[0] == new.lives[0]]
        dropped += own[_AUTOMATIC_PER_LIFE - 1 :]
    dropped += [one for one in alike if one not in dropped][limits.CHECKPOINTS - 1 :]
    spare = [one for one in old[::-1] if one.automatic] + ([] if new.automatic else alike[::-1])
    spare = [one for one in spare if one not in dropped]
    while sum(one.seal.size for one in (new, *old) if one not in dropped) > limits.CHECKPOINT_BYTES:
        if not spare:
            raise too_large(new.seal.size)
        dropped.append(spare.pop(0))
    new.save()
    for one in dropped:
        one.remove()
    return dropped


def too_large(size: int) -> BridgeError:
    return BridgeError(
        "limit",
        f"No checkpoint was kept: it takes {size / 1e6:,.0f} MB, and all in "
        f"{state_home() / 'checkpoints'} may take {limits.CHECKPOINT_BYTES / 1e6:,.0f} MB. "
        "lisp_image forget with a label drops one.",
    )
