"""Searching the project's source for a symbol, with the image to say which symbol a name is."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.images.access import Access
from swank_bridge.images.image import Image
from swank_bridge.jobs.job import Job
from swank_bridge.profile import Capability
from swank_bridge.protocol import operations, uses
from swank_bridge.source import COMMON_LISP, find_problem, position
from swank_bridge.source.edits import readable_forms
from swank_bridge.source.files import SourceFile
from swank_bridge.source.mentions import AS_TEXT, Mention, Role, as_word
from swank_bridge.source.names import PACKAGE_DEFINERS
from swank_bridge.source.outlines import Definition
from swank_bridge.source.packages import USER, Loaded, Packages
from swank_bridge.source.symbols import Spelling, Symbol, read_symbol, written
from swank_bridge.source.walker import mentions_of
from swank_bridge.toolkit.reply import shorten
from swank_bridge.toolkit.threads import in_thread

_MAKES_A_PACKAGE = re.compile(rf"[(:](?:{'|'.join(PACKAGE_DEFINERS)})\s")
_DEFINES_A_VARIABLE = re.compile(
    r"def(var|parameter|constant|global)|define-(constant|symbol-macro)"
)
_BEFORE_A_DEFINED_NAME = (
    r"""(?:(?<![^\n])\([^\s()]++|(?:def|test|:reader|:writer|:accessor)[^\s()]*+)"""
    r"""\s++\(?(?:setf\s++)?(?:[^\s():]*+:++)?["|]?"""
)
_NOT_THE_GLOBAL = (
    Role.LOCAL_FUNCTION,
    Role.LOCAL_VARIABLE,
    Role.CAPTURED,
    Role.SLOT,
    Role.WORD,
    *AS_TEXT,
)


@dataclass(frozen=True, eq=False)
class Hit:
    file: SourceFile
    label: str  # The file's name in the project.
    mention: Mention
    symbol: Symbol | None  # None if it is only text, or if its package is not known.
    role: Role

    @property
    def is_use(self) -> bool:
        """Whether it stands for what the symbol means globally."""
        return self.role not in _NOT_THE_GLOBAL

    @cached_property
    def line(self) -> int:
        return position(self.file.text, self.mention.start)[0]

    @cached_property
    def file_name(self) -> str:
        return str(self.file.path)

    @cached_property
    def form_lines(self) -> range:
        """Return the lines of its top-level form."""
        top, text, at = self.mention.top, self.file.text, self.mention.start
        start, end = (top.start, top.end) if top else (at, at)
        return range(
            self.line - text.count("\n", start, at), self.line + text.count("\n", at, end) + 1
        )

    @property
    def place(self) -> str:
        return f"{self.label}:{self.line}"

    @property
    def source(self) -> str:
        """Return its line or, of a long one, the part around it."""
        text, at = self.file.text, self.mention.start
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        lead = text[start:at].lstrip()
        lead = lead if len(lead) < 60 else f"...{lead[-40:]}"
        return shorten(lead + text[at : end if end >= 0 else None][:200], 100)


@dataclass
class Sources:
    """The project's Common Lisp files that have one of some names, and all its defpackage forms."""

    access: Access
    files: list[SourceFile] = field(default_factory=list)
    package_forms: list[tuple[SourceFile, Definition]] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # What is wrong with those that have a name.
    unread: list[str] = field(default_factory=list)  # Why others could not be looked into.

    @property
    def unsearched(self) -> list[str]:
        return self.broken + self.unread

    def read(self, wanted: Callable[[str], object], instead: Mapping[Path, SourceFile]) -> None:
        """Take in the files whose text, in lower case, is `wanted`."""
        files: dict[Path, SourceFile] = {}
        for path in self.access.project_files(all_or_none=True) if self.access.project else ():
            try:
                if path.suffix.lower() != ".el" and path.exists():
                    file = self.access.read(path)
                    files[file.path] = instead.get(file.path, file)
            except BridgeError as error:
                self.unread.append(shorten(error.message, 200))
        for file in files.values():
            if wanted(text := file.text.lower()):
                self._add(file)
            if any(one in text for one in PACKAGE_DEFINERS) and _MAKES_A_PACKAGE.search(text):
                with contextlib.suppress(BridgeError):
                    self.package_forms += [(file, form) for form in _package_forms(file.text)]

    def _add(self, file: SourceFile) -> None:
        try:
            if find_problem(file.text, COMMON_LISP):
                readable_forms(file.text, COMMON_LISP, self.access.label(file.path))
            self.files.append(file)
        except BridgeError as error:
            self.broken.append(shorten(error.message, 200))


@lru_cache(maxsize=200)
def _package_forms(text: str) -> list[Definition]:
    forms = readable_forms(text, COMMON_LISP, "")
    return [form for form in forms if form.operator in PACKAGE_DEFINERS and form.node.items[1:]]


class Survey:
    """What the image and the source say of some names."""

    def __init__(self, sources: Sources, listed: uses.PackageList | None) -> None:
        known = listed.packages if listed else ()
        self.sources = sources
        self.current = listed.current if listed else USER
        forms = [form.node for _, form in sources.package_forms]
        self.packages = Packages([_loaded(package) for package in known], forms)
        self._in_image = {
            Symbol(one.home, one.name): one.meanings
            for package in known
            for one in package.symbols
            if one.home == package.name
        }
        self._hits: dict[str, list[Hit]] = {}

    def in_image(self, symbol: Symbol) -> bool:
        return symbol in self._in_image

    def meanings(self, symbol: Symbol) -> tuple[str, ...]:
        """Return what it is in the image, such as "macro"."""
        return self._in_image.get(symbol, ())

    def hits(self, name: str) -> list[Hit]:
        """Return every place that has the name, whichever symbol it is there."""
        if name not in self._hits:
            hits = [hit for file in self.sources.files for hit in self._hits_in(file, name)]
            variables = {symbol for symbol, are in self._in_image.items() if "variable" in are} | {
                hit.symbol
                for hit in hits
                if hit.role is Role.DEFINITION
                and _DEFINES_A_VARIABLE.fullmatch(hit.mention.operator)
            }
            symbols = {hit.mention: hit.symbol for hit in hits}
            self._hits[name] = [
                replace(
                    hit,
                    role=_role(
                        hit, symbols, hit.symbol in variables, self._is_no_function(hit.symbol)
                    ),
                )
                for hit in hits
            ]
        return self._hits[name]

    def _is_no_function(self, symbol: Symbol | None) -> bool:
        meanings = self.meanings(symbol) if symbol else ()
        return bool(meanings) and not {"function", "macro"} & {*meanings}

    def correct(self, name: str, roles: Mapping[Hit, Role]) -> None:
        """Take the image's word for what some mentions are."""
        self._hits[name] = [replace(hit, role=roles.get(hit, hit.role)) for hit in self.hits(name)]

    def hits_of(self, symbol: Symbol) -> list[Hit]:
        return [hit for hit in self.hits(symbol.name) if hit.symbol == symbol]

    def uses_of(self, symbol: Symbol) -> list[Hit]:
        return [hit for hit in self.hits_of(symbol) if hit.is_use]

    def unresolved(self, name: str) -> list[Hit]:
        """Return the places that may be any symbol of that name."""
        return [hit for hit in self.hits(name) if hit.symbol is None and hit.is_use]

    def _hits_in(self, file: SourceFile, name: str) -> list[Hit]:
        label = self.sources.access.label(file.path)
        try:
            mentions = mentions_of(name, file.text) if name.lower() in file.text.lower() else []
        except (RecursionError, ValueError):
            self.sources.broken.append(f"{label} nests too deep, or ends in a prefix.")
            return []
        return [Hit(file, label, one, self._resolve(file, one, name), one.role) for one in mentions]

    def package_of(self, file: SourceFile, mention: Mention) -> str | None:
        """Return the package that the place is read in."""
        if mention.current is None:
            return self.packages.proper("ASDF-USER" if file.path.suffix == ".asd" else USER)
        return self.packages.proper(mention.current)

    def _resolve(self, file: SourceFile, mention: Mention, name: str) -> Symbol | None:
        if mention.role in AS_TEXT:
            return None
        if mention.package is not None:
            package = self.packages.proper(mention.package, mention.current)
            return self.packages.find(name, package) if package else None
        package = self.package_of(file, mention)
        return self.packages.find(name, package) if package else None

    def identify(self, spelling: Spelling) -> Symbol:
        """Return the symbol that the agent means. A bare name may be that of any one package."""
        name = spelling.name
        if spelling.is_interned and spelling.package:
            if not (package := self.packages.proper(spelling.package, self.current)):
                raise BridgeError(
                    "unknown-package",
                    f"Neither the image nor the project has a package {spelling.package}.",
                )
            return self.packages.find(name, package)
        own = self.packages.find(name, self.current)
        used = {hit.symbol for hit in self.hits(name) if hit.is_use and hit.symbol}
        defined = {hit.symbol for hit in self.hits(name) if hit.role is Role.DEFINITION}
        known = {symbol for symbol, meanings in self._in_image.items() if meanings}
        known = {symbol for symbol in known if symbol.name == name}
        present = {hit.symbol for hit in self.hits(name) if hit.symbol}
        for found in used & (defined | known), known & {own}, used, known, present:
            if own in found:
                return own
            if len(found) == 1:
                return next(iter(found))
            if found:
                choices = ", ".join(sorted(map(str, found)))
                raise BridgeError("bad-argument", f"Several symbols have that name: {choices}.")
        raise BridgeError(
            "not-found", f"Neither the image nor the project's source has {written(name)}."
        )


def _loaded(package: uses.Package) -> Loaded:
    return Loaded(
        package.name,
        package.nicknames,
        {pair.old: pair.new for pair in package.local_nicknames},
        {one.name: one.home for one in package.symbols},
        frozenset(one.name for one in package.symbols if one.external),
    )


def _role(
    hit: Hit, symbols: dict[Mention, Symbol | None], is_variable: bool, is_no_function: bool
) -> Role:
    """A binding shadows only its own symbol, and that of a global variable is a use of it."""
    binders = [one for one in hit.mention.binders if symbols.get(one) == hit.symbol]
    if hit.role in (Role.BINDING, Role.KEY) or (hit.role is Role.VARIABLE and binders):
        return hit.role if is_variable else Role.LOCAL_VARIABLE
    if hit.role is Role.VARIABLE and hit.mention.in_template and not is_variable:
        return Role.CAPTURED
    if hit.role is Role.CALL and is_no_function and hit.mention.variables and not binders:
        return Role.BINDING if is_variable else Role.LOCAL_VARIABLE  # As in (with-x (name) ...).
    # A macro's local function may be for the code that the macro is given, where it cannot be told
    # from the global one. The two then keep one name.
    if any(one.role is Role.WORD or not one.in_template for one in binders):
        return Role.WORD if binders[-1].role is Role.WORD else Role.LOCAL_FUNCTION
    return Role.CALL if hit.role is Role.LOCAL_FUNCTION and hit.mention.in_template else hit.role


def spelling_of(text: str) -> Spelling:
    """Read the agent's name for a symbol, which may be written 'name, #'name or (setf name)."""
    bare = re.sub(r"(?is)\(setf\s+(.*?)\s*\)", r"\1", text.strip().removeprefix("#'").lstrip("'"))
    if not (spelling := read_symbol(bare)):
        raise BridgeError("bad-argument", f"{shorten(text, 80)!r} is not the name of one symbol.")
    return spelling


async def read_sources(
    access: Access,
    names: list[str],
    instead: Mapping[Path, SourceFile] | None = None,
    *,
    only_defining: bool = False,
) -> Sources:
    """`instead` has texts that stand in for those on disk."""
    lead = _BEFORE_A_DEFINED_NAME * only_defining
    words = {name.lower(): re.compile(lead + as_word(name.lower()).pattern) for name in names}

    def wanted(text: str) -> bool:
        return any(name in text and word.search(text) for name, word in words.items())

    sources = Sources(access)
    await in_thread(lambda: sources.read(wanted, instead or {}))
    return sources


async def survey(
    image: Image, sources: Sources, names: list[str], job: Job | None, package: str | None = None
) -> Survey:
    """An image that cannot list its packages leaves it to the source's defpackage forms."""
    listed = None
    await image.status()
    if Capability.SYSTEMS in image.capabilities:
        listed = await image.runner.ask(operations.PACKAGES(names=[*names]), package, job)

    def work() -> Survey:
        found = Survey(sources, listed)
        for name in names:
            found.hits(name)
        return found

    return await in_thread(work)


def places_text(hits: list[Hit], most: int = 6) -> str:
    """Return a.lisp:3, 9, b.lisp:1, and so on."""
    places = list(dict.fromkeys((hit.label, hit.line) for hit in hits))
    shown = [
        str(line) if index and places[index - 1][0] == label else f"{label}:{line}"
        for index, (label, line) in enumerate(places[:most])
    ]
    return ", ".join(shown) + f" and {len(places) - most} more" * (len(places) > most)
