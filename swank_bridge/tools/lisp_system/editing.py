"""lisp_system's add_dependency and add_file, which edit the system's .asd file."""

import contextlib
import os
import re
from pathlib import Path, PurePosixPath

from trio.to_thread import run_sync

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.source import COMMON_LISP, components, systems
from swank_bridge.source.definitions import Definition, find
from swank_bridge.source.edits import Edit, readable_forms
from swank_bridge.source.files import SourceFile
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.editing import Change
from swank_bridge.toolkit.reply import Reply


async def add_dependency(call: Call, image: Image, system: str, dependency: str) -> Reply:
    system, dependency = _system_name(system), _system_name(dependency)
    if system == dependency:
        raise BridgeError("bad-argument", f"{system} cannot depend on itself.")
    access = call.workspace.access(image)
    path = await run_sync(_file_of, system, access)

    def make(old: SourceFile) -> Edit:
        found = find(_systems(old), f'defsystem "{system}"', COMMON_LISP)
        return systems.add_dependency(found, dependency)

    return await Change(call, image, access.label(path), make).carry_out()


async def add_file(
    call: Call, image: Image, system: str | None, name: str, after: str | None
) -> Reply:
    access = call.workspace.access(image)
    file = access.read_to_edit(name, may_be_new=True)
    if file.dialect != "common-lisp" or file.path.suffix.lower() == ".asd":
        raise BridgeError("bad-argument", f"{name} is not a source file of Common Lisp.")
    chosen = _system_name(system) if system else await run_sync(_system_for, file.path, access)
    path = await run_sync(_file_of, chosen, access)

    def make(old: SourceFile) -> Edit:
        found = find(_systems(old), f'defsystem "{chosen}"', COMMON_LISP)
        return components.add_file(found, _from_folder_of(old.path, file.path), after)

    missing = f"{name} does not exist yet. lisp_edit append creates it."
    remarks = [missing] * (not file.path.exists())
    return await Change(
        call, image, access.label(path), make, remarks=lambda *_: remarks
    ).carry_out()


def _from_folder_of(asd: Path, file: Path) -> PurePosixPath:
    return PurePosixPath(Path(os.path.relpath(file, asd.parent)).as_posix())


def _system_for(file: Path, access: Access) -> str:
    """Return the one system that has the file, or else its neighbours, or else the only one."""
    nearness: dict[str, tuple[bool, bool]] = {}
    for path in access.project_files():
        with contextlib.suppress(BridgeError):
            for form in _systems(access.read(path)) if path.suffix == ".asd" else ():
                nearness[form.name] = components.nearness(form, _from_folder_of(path, file))
    best = [name for name, near in nearness.items() if near == max(nearness.values())]
    if len(best) != 1:
        raise BridgeError("bad-argument", f"This needs the argument system. {suggest('', best)}")
    return best[0]


def _system_name(given: str) -> str:
    name = given.strip().lstrip("#:").strip('"').lower()
    if not re.fullmatch(r"[\w+*][\w+*./@-]*", name):
        raise BridgeError("bad-argument", f"{given!r} is not the name of one system.")
    return name


def _systems(file: SourceFile) -> list[Definition]:
    forms = readable_forms(file.text, COMMON_LISP, str(file.path))
    return [form for form in forms if form.operator == "defsystem"]


def _file_of(system: str, access: Access) -> Path:
    """ASDF looks in the file that is named after the system, so its faults are reported."""
    paths = [path for path in access.project_files() if path.suffix == ".asd"]
    if own := [path for path in paths if path.stem == system.partition("/")[0]]:
        return own[0]
    known: dict[str, Path] = {}
    for path in reversed(paths):
        with contextlib.suppress(BridgeError):
            known |= {form.name: path for form in _systems(access.read(path))}
    if system in known:
        return known[system]
    raise BridgeError("not-found", f"The project has no system {system}. {suggest(system, known)}")
