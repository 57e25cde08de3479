"""Which symbol a name means in a package, and the defpackage forms that decide it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from swank_bridge.errors import BridgeError
from swank_bridge.source.edits import Edit
from swank_bridge.source.lists import gap_before, insert, insert_after
from swank_bridge.source.outlines import Definition
from swank_bridge.source.positions import newline_of
from swank_bridge.source.symbols import Symbol, designated_name, designator, operator_of, written
from swank_bridge.source.tree import Node

USER = "COMMON-LISP-USER"
_USES = (":use", ":mix", ":use-reexport", ":mix-reexport")
_REEXPORTS = (":reexport", ":use-reexport", ":mix-reexport")


@dataclass(frozen=True)
class Loaded:
    """A package in the image, with what it has of the names that were asked about."""

    name: str
    nicknames: tuple[str, ...] = ()
    local_nicknames: Mapping[str, str] = field(default_factory=dict)
    homes: Mapping[str, str] = field(default_factory=dict)  # Of each accessible symbol, by name.
    exports: frozenset[str] = frozenset()


def _clauses(form: Node, *kinds: str) -> list[Node]:
    return [clause for clause in form.items[2:] if operator_of(clause) in kinds]


def _names(clause: Node) -> list[str]:
    return [designated_name(item) or "" for item in clause.items[1:]]


def _listed(form: Node, *kinds: str) -> Iterator[str]:
    for clause in _clauses(form, *kinds):
        yield from _names(clause)


class Packages:
    """The image answers for the packages that it has, and the source for the others."""

    def __init__(self, loaded: list[Loaded], forms: list[Node]) -> None:
        self.loaded = {package.name: package for package in loaded}
        self.forms = {name: form for form in forms if (name := designated_name(form.items[1]))}
        self._proper = {"CL": "COMMON-LISP", "CL-USER": USER, USER: USER}
        for name, form in self.forms.items():
            self._proper |= dict.fromkeys([name, *_listed(form, ":nicknames")], name)
        for package in loaded:
            self._proper |= dict.fromkeys([package.name, *package.nicknames], package.name)

    def proper(self, name: str, current: str | None = None) -> str | None:
        """Return the name of the package that is called `name` in the package `current`."""
        here = self._proper.get(current or "", "")
        local = dict(self.loaded[here].local_nicknames) if here in self.loaded else {}
        for clause in _clauses(self.forms[here], ":local-nicknames") if here in self.forms else ():
            pairs = [pair.items for pair in clause.items[1:] if len(pair.items) == 2]
            local |= {designated_name(a) or "": designated_name(b) or "" for a, b in pairs}
        return self._proper.get(local.get(name, name))

    def find(self, name: str, package: str, seen: tuple[str, ...] = ()) -> Symbol:
        """Return the symbol that reading `name` gives in a package, by its proper name."""
        if package in self.loaded and (home := self.loaded[package].homes.get(name)):
            return Symbol(home, name)
        form, seen = self.forms.get(package), (*seen, package)
        if form is None or package in seen[:-1] or name in _listed(form, ":shadow"):
            return Symbol(package, name)
        for clause in _clauses(form, ":shadowing-import-from", ":import-from"):
            if name in _names(clause)[1:]:
                source = _names(clause)[0]
                return self.find(name, self.proper(source) or source, seen)
        for used in map(self.proper, _listed(form, *_USES, ":reexport")):
            if used and self._exports(name, used, seen):
                return self.find(name, used, seen)
        return Symbol(package, name)

    def _exports(self, name: str, package: str, seen: tuple[str, ...]) -> bool:
        if package in self.loaded and name in self.loaded[package].exports:
            return True
        if (form := self.forms.get(package)) is None or package in seen:
            return False
        return name in _listed(form, ":export") or any(
            self._exports(name, self.proper(other) or other, (*seen, package))
            for other in _listed(form, *_REEXPORTS)
        )


def add_export(package: Definition, name: str) -> Edit:
    """Add to the package's exports, in the style of those that it has, unless it is there."""
    form, text = package.node, package.node.source
    clauses = [clause for clause in _clauses(form, ":export") if not clause.guard]
    if any(not item.is_list and designator(item) is None for one in clauses for item in one.items):
        raise BridgeError(
            "unsupported", f"The exports of {package.name} are computed. Use lisp_edit patch."
        )
    listed = [item for clause in clauses for item in clause.items[1:] if not item.guard]
    if any(designated_name(item) == name for item in listed):
        return Edit(text, form.body, form.end)
    if not clauses:
        last = form.items[-1]
        gap = gap_before(last) if form.items[2:] else newline_of(text) + "  "
        return insert_after(last, gap, f"(:export {_spell(name, form.items[1])})")
    entry = _spell(name, listed[-1] if listed else form.items[1])
    names = [designated_name(item) or "" for item in listed]
    later = [item for item, other in zip(listed, names, strict=True) if other > name]
    if len(names) > 2 and names == sorted(names) and later:
        return insert(text, later[0].start, later[0].start, entry + gap_before(listed[1]))
    last = clauses[-1].items[-1]
    return insert_after(last, gap_before(last) if len(clauses[-1].items) > 1 else " ", entry)


def _spell(name: str, model: Node) -> str:
    if model.text.startswith('"'):
        return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
    prefix = next((one for one in ("#:", ":") if model.text.startswith(one)), "")
    return prefix + written(name, model.text[len(prefix) :].strip("|"))
