"""Comparing the agent's definitions with those in the project's files."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.source import COMMON_LISP, Syntax, files, syntax_of
from swank_bridge.source.definitions import Definition
from swank_bridge.source.edits import readable_forms
from swank_bridge.source.names import PACKAGE_DEFINERS
from swank_bridge.source.tree import words
from swank_bridge.store.journal import Entry

_USER = "common-lisp-user"


@dataclass(frozen=True)
class _Filed:
    form: Definition
    file: str
    package: str | None


def standings(entries: list[Entry], access: Access, dialect: str) -> dict[Entry, str]:
    """Say of each entry that defines something whether a file has it, and has the same."""
    syntax = syntax_of(dialect)
    if access.project is None or syntax is None or dialect not in files.DIALECTS.values():
        return {}
    made = {entry: _definitions(entry.code, syntax) for entry in entries}
    index = _Index(access, dialect, syntax)
    index.read({form.name.split()[-1].rstrip(")") for forms in made.values() for form in forms})
    return {
        entry: "; ".join(dict.fromkeys(index.standing(form, entry.package) for form in forms))
        for entry, forms in made.items()
        if forms
    }


def _definitions(code: str, syntax: Syntax) -> list[Definition]:
    try:
        return [form for form in readable_forms(code, syntax, "") if form.defines]
    except BridgeError:
        return []


class _Index:
    def __init__(self, access: Access, dialect: str, syntax: Syntax) -> None:
        self._access, self._dialect, self._syntax = access, dialect, syntax
        self._filed: dict[str, list[_Filed]] = defaultdict(list)
        self._packages = {_USER}  # By their proper names. Any other name may be a nickname.
        self._unreadable: list[str] = []

    def read(self, names: set[str]) -> None:
        """Take in the files that mention one of the names, or define a package."""
        wanted = {name.lower() for name in names} | {*PACKAGE_DEFINERS}
        for path in self._access.project_files() if names else ():
            try:
                file = self._access.read(path)
                text = file.text.lower()
                if file.dialect == self._dialect and any(name in text for name in wanted):
                    self._add(readable_forms(file.text, self._syntax, ""), path)
            except BridgeError as error:
                if error.code == "syntax":
                    self._unreadable.append(self._access.label(path))

    def _add(self, forms: list[Definition], path: Path) -> None:
        package = None
        for form in forms:
            if form.operator == "in-package":
                package = _USER if form.name == "cl-user" else form.name
            elif form.operator in PACKAGE_DEFINERS:
                self._packages.add(form.name)
            self._filed[form.label].append(_Filed(form, self._access.label(path), package))

    def standing(self, form: Definition, package: str) -> str:
        anywhere = form.operator in (*PACKAGE_DEFINERS, "defsystem")
        anywhere |= ":" in form.node.items[1].text
        namesakes = [
            one
            for one in self._filed[form.label]
            if anywhere or self._may_be(one.package, package.lower())
        ]
        for one in namesakes:
            if self._words(one.form) == self._words(form):
                return f"as in {one.file}:{one.form.line}"
        if namesakes:
            return f"differs from {namesakes[0].file}:{namesakes[0].form.line}"
        if self._unreadable:
            return f"in no file, unless in {self._unreadable[0]}, which is unbalanced"
        return "in no file"

    def _may_be(self, written: str | None, package: str) -> bool:
        may_be_nickname = written not in self._packages and package != _USER
        return written in (None, package) or may_be_nickname

    def _words(self, form: Definition) -> list[str]:
        """Layout and comments make no difference, nor does case where the reader folds it."""
        folds = self._syntax is COMMON_LISP
        return [
            word.lower() if folds and not set(word) & set('"|\\') else word.replace("\r\n", "\n")
            for word in words(form.node.text, self._syntax)
        ]
