"""Finding, reading and writing source files. Tools do so through `images.access`.

Any Lisp file may be read. Only one inside the project may be written, once symbolic links are
resolved. A write is atomic, and keeps the mode, the owner, the encoding and the byte order mark.
"""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import trio

from swank_bridge.errors import BridgeError
from swank_bridge.folders import expand_home, state_folder
from swank_bridge.locks import exclusively
from swank_bridge.source.edits import Edit
from swank_bridge.source.emacs_locks import require_unlocked
from swank_bridge.source.files import DIALECTS, SourceFile, decode
from swank_bridge.source.writing import is_read_only, replacing, require_inside, unwritten

NO_PROJECT = "lisp_image project folder=DIR chooses one, as does the flag --project DIR."
_MAX_BYTES = 8_000_000
_MAX_FOLDERS = 20_000
_PIN = re.compile(rb"(?m)^[^,\n]*,[^,\n]*,[^,\n]*\.asd[ \r]*(,|$)")  # System, digest, file.


def locate(name: str, project: Path | None) -> Path:
    """Return the real path of a Lisp file. A relative name starts from the project."""
    try:
        path = expand_home(name)
        if project is None and not path.is_absolute():
            raise BridgeError(
                "bad-argument", f"There is no project, so give {name} in full. {NO_PROJECT}"
            )
        path = Path(project or "", path).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise BridgeError("bad-argument", f"{name!r} cannot name a file: {error}.") from None
    if path.suffix.lower() not in DIALECTS:
        raise BridgeError("bad-argument", f"{path} is not a Lisp file ({' '.join(DIALECTS)}).")
    return path


def require_project(project: Path | None) -> Path:
    if project is None:
        raise BridgeError(
            "bad-argument",
            f"Files are written only inside a project, and there is none. {NO_PROJECT}",
        )
    return project.resolve()


def locate_writable(name: str, project: Path | None) -> Path:
    project = require_project(project)
    path = locate(name, project)
    require_inside(path, project)
    return path


def project_files(project: Path, *, all_or_none: bool = False) -> Iterator[Path]:
    """Yield the project's Lisp files, nearest first, skipping hidden folders and dependencies."""
    folders = [project]
    for count, folder in enumerate(folders):
        if count == _MAX_FOLDERS:
            if all_or_none:
                raise BridgeError(
                    "limit",
                    f"The project has more than {_MAX_FOLDERS:,} folders, so its files cannot all "
                    "be searched. Give a smaller one with --project.",
                )
            return
        _, subfolders, names = next(os.walk(folder), ("", [], []))
        yield from (folder / n for n in sorted(names) if _is_source(n))
        for name in sorted(subfolders):
            if (
                name[0] != "."
                and not _is_vendored(folder / name)
                and not (folder / name).is_symlink()
            ):
                folders.append(folder / name)


def _is_vendored(folder: Path) -> bool:
    """Older versions of ocicl use systems/ and systems.csv, which a project may have as its own.

    The runtime has the same rule. tests/source/vendored_folders.json holds both to it.
    """
    pins = folder.parent / f"{folder.name}.csv"
    if folder.name == "systems":
        with contextlib.suppress(OSError):
            return bool(_PIN.search(pins.read_bytes()))
    return folder.name == "node_modules" or (folder.name == "ocicl" and pins.is_file())


def _is_source(name: str) -> bool:
    """Emacs's lock for a.lisp is a link called .#a.lisp."""
    return name.lower().endswith(tuple(DIALECTS)) and not name.startswith(".#")


def read(path: Path, *, may_be_new: bool = False) -> SourceFile:
    try:
        if may_be_new and not path.exists():
            if not path.parent.is_dir():
                raise BridgeError("bad-argument", f"There is no folder {path.parent}. Make it.")
            return decode(path, b"")
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BridgeError("bad-argument", f"{path} is not a regular file.")
        if status.st_size > _MAX_BYTES:
            raise BridgeError("limit", f"{path} has more than {_MAX_BYTES:,} bytes.")
        return decode(path, path.read_bytes())
    except OSError as error:
        raise BridgeError("bad-argument", f"{path} cannot be read: {error.strerror}.") from None


async def rewrite(
    fetch: Callable[[], SourceFile], change: Callable[[SourceFile], Edit]
) -> tuple[SourceFile, Edit]:
    """Apply `change` to the file as it is now. A lock keeps bridges from losing edits."""

    def work() -> tuple[SourceFile, Edit]:
        old = fetch()
        edit = change(old)
        if edit.text != old.text:
            try:
                _write(old, old.encode(edit.text))
            except OSError as error:
                raise unwritten(old.path, error) from None
        return old, edit

    async with exclusively(state_folder() / "edits.lock"):
        return await trio.to_thread.run_sync(work)


async def rewrite_together(changes: Sequence[tuple[SourceFile, str]]) -> None:
    """Give each file its new text or, if one is no longer as it was read or fails, none."""

    def work() -> None:
        written: list[tuple[SourceFile, str]] = []
        for old, _ in changes:
            _require_writable(old.path)
        try:
            for old, text in changes:
                _write(old, old.encode(text))
                written.append((old, text))
        except (OSError, BridgeError) as error:
            for done, text in list(written):
                with contextlib.suppress(OSError, BridgeError):
                    _write(replace(done, text=text), done.encode(done.text))
                    written.remove((done, text))
            stuck = ", ".join(str(done.path) for done, _ in written)
            rest = f"These could not be put back: {stuck}." if stuck else "No file is changed."
            if isinstance(error, BridgeError):
                raise BridgeError(error.code, f"{error.message} {rest}") from None
            problem = f"{old.path} cannot be written: {error.strerror}. {rest}"
            raise BridgeError("storage", problem) from None

    async with exclusively(state_folder() / "edits.lock"):
        await trio.to_thread.run_sync(work)


def _require_writable(path: Path) -> None:
    if is_read_only(path):
        raise BridgeError("bad-argument", f"{path} is read-only.")


def _write(old: SourceFile, data: bytes) -> None:
    require_unlocked(path := old.path)
    if exists := path.exists():
        _require_writable(path)
    with replacing(path, data) as scratch:
        if exists:
            _copy_ownership(path, scratch)
        if (path.read_bytes() if path.exists() else b"") != old.encode(old.text):
            raise BridgeError("busy", f"Another program has just changed {path}. Try again.")


def _copy_ownership(path: Path, scratch: Path) -> None:
    """Extended attributes come along too, since access lists are among them."""
    old, new = path.stat(), scratch.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        shutil.chown(scratch, old.st_uid, old.st_gid)
    shutil.copystat(path, scratch)
    os.utime(scratch)
