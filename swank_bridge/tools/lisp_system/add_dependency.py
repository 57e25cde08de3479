"""lisp_system's add_dependency, which edits the system's .asd file."""

import contextlib
import re
from pathlib import Path

import trio

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.source import COMMON_LISP, systems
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
    path = await trio.to_thread.run_sync(_file_of, system, access)

    def make(old: SourceFile) -> Edit:
        found = find(_systems(old), f'defsystem "{system}"', COMMON_LISP)
        return systems.add_dependency(found, dependency)

    return await Change(call, image, str(path.relative_to(access.project or "")), make).carry_out()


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
