"""The :components of a defsystem form."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.source.edits import Edit
from swank_bridge.source.lists import gap_before, insert, insert_after, line_under
from swank_bridge.source.outlines import Definition
from swank_bridge.source.positions import newline_of
from swank_bridge.source.symbols import operator_of, word
from swank_bridge.source.systems import spell
from swank_bridge.source.tree import Node


@dataclass(frozen=True)
class _Module:
    """A system, or a module in one."""

    node: Node
    folder: PurePosixPath  # From the folder of the .asd file.

    @property
    def components(self) -> list[Node]:
        listed = _option(self.node, ":components")
        return [one for one in listed.items if one.items[1:]] if listed else []

    @property
    def built(self) -> list[Node]:
        return [one for one in self.components if operator_of(one) != ":static-file"]

    def path_of(self, component: Node) -> PurePosixPath:
        own = _option(component, ":pathname") or component.items[1]
        return PurePosixPath(posixpath.normpath(self.folder / _name(own)))


def _option(node: Node, key: str) -> Node | None:
    return next((value for one, value in pairwise(node.items[2:]) if word(one) == key), None)


def _name(node: Node) -> str:
    return node.text.partition('"')[2][:-1] if '"' in node.text else word(node).lstrip("#:")


def _modules(module: _Module) -> Iterator[_Module]:
    yield module
    for component in module.components:
        if _option(component, ":components"):
            yield from _modules(_Module(component, module.path_of(component)))


def _files(system: Definition) -> Iterator[tuple[_Module, Node | None]]:
    """Yield each module by itself, and then with each of its files."""
    pathname = _option(system.node, ":pathname")
    for module in _modules(
        _Module(system.node, PurePosixPath(_name(pathname) if pathname else ""))
    ):
        yield module, None
        yield from ((module, one) for one in module.built if not _option(one, ":components"))


def nearness(system: Definition, file: PurePosixPath) -> tuple[bool, bool]:
    """Return whether the system lists the file, and whether it lists any in the same folder."""
    paths = [module.path_of(one) for module, one in _files(system) if one]
    return file.with_suffix("") in paths, any(path.parent == file.parent for path in paths)


def add_file(system: Definition, file: PurePosixPath, after: str | None) -> Edit:
    """List a file in the module that has its folder, last or just after the file `after`."""
    text, stem = system.node.source, file.with_suffix("")
    if nearness(system, file)[0]:
        return Edit(text, system.node.body, system.node.end)
    _refuse_if_unlisted(system)
    module, earlier = _place_after(system, after) if after else _place_for(system, stem)
    name = posixpath.relpath(stem, module.folder)
    model = earlier.items[1] if earlier else system.node.items[1]
    entry = f"(:file {spell(name, model)}"
    if file.suffix != ".lisp":
        entry += f' :type "{file.suffix[1:]}"'
    serial = _option(module.node, ":serial")
    if earlier and (serial is None or word(serial) == "nil"):
        needs = [earlier] if after else _needed_by_none(module)
        entry += f" :depends-on ({' '.join(one.items[1].text for one in needs)})"
    entry += ")"
    listed = _option(module.node, ":components")
    if earlier and listed:
        on_one_line = len(listed.items) > 1 and "\n" not in listed.text
        gap = gap_before(earlier)
        return insert_after(
            earlier, gap if on_one_line or gap != " " else line_under(earlier), entry
        )
    if listed and listed.items:
        return insert(text, listed.body + 1, listed.body + 1, entry + line_under(listed.items[0]))
    if listed:
        return insert(text, listed.body, listed.end, f"({entry})")
    options = system.node.items[2:]
    gap = gap_before(options[0]) if options else newline_of(text) + "  "
    return insert_after(system.node.items[-1], gap, f":components ({entry})")


def _refuse_if_unlisted(system: Definition) -> None:
    kind = _option(system.node, ":class")
    if kind and "package-inferred" in kind.text.lower() and not _option(system.node, ":components"):
        raise BridgeError(
            "unsupported",
            f"{system.name} is package-inferred, so it lists no files. A file joins it when "
            "another file's defpackage names its package, or with add_dependency.",
        )
    for module, _ in _files(system):
        values = (_option(module.node, key) for key in (":components", ":pathname"))
        if any(value and value.text.startswith("#.") for value in values):
            raise BridgeError(
                "unsupported", f"The files of {system.name} are computed. Use lisp_edit patch."
            )


def _place_after(system: Definition, after: str) -> tuple[_Module, Node]:
    files = {module.path_of(one): (module, one) for module, one in _files(system) if one}
    wanted = "/" + after.removesuffix(".lisp").lower()
    found = [path for path in files if f"/{path}".lower().endswith(wanted)]
    if len(found) != 1:
        lead = "several files" if found else "no file"
        hint = suggest("" if found else after, map(str, found or files))
        raise BridgeError("not-found", f"{system.name} lists {lead} called {after}. {hint}")
    return files[found[0]]


def _place_for(system: Definition, stem: PurePosixPath) -> tuple[_Module, Node | None]:
    """Choose the last module with files in the same folder, or else the nearest above it."""

    def fit(place: tuple[_Module, Node | None]) -> tuple[bool, bool, int]:
        module, file = place
        is_plain = not (module.node.guard or _option(module.node, ":if-feature"))
        is_beside = file is not None and module.path_of(file).parent == stem.parent
        depth = len(module.folder.parts) if stem.is_relative_to(module.folder) else -1
        return is_plain, is_beside, depth

    module, _ = max(reversed(list(_files(system))), key=fit)
    return module, next((one for one in reversed(module.built) if not one.guard), None)


def _needed_by_none(module: _Module) -> list[Node]:
    """A file that depends on these comes after all the others."""
    present = [one for one in module.built if not one.guard]
    lists = filter(None, (_option(one, ":depends-on") for one in present))
    needed = {_name(name) for names in lists for name in names.items}
    return [one for one in present if _name(one.items[1]) not in needed]
