"""The results of the operations behind uses, rename and unused."""

from typing import Literal

from swank_bridge.protocol.records import FileName, Record, Text


class NamePair(Record):
    old: str
    new: str


class PackageSymbol(Record):
    name: str
    home: str
    external: bool = False
    meanings: tuple[str, ...] = ()  # Such as "macro". Only its home package lists them.


class Package(Record):
    name: str
    nicknames: tuple[str, ...] = ()
    local_nicknames: tuple[NamePair, ...] = ()
    symbols: tuple[PackageSymbol, ...] = ()  # Those that were asked about, if it has them.


class PackageList(Record):
    current: str
    packages: tuple[Package, ...] = ()


class ExpandedRole(Record):
    number: int
    role: Literal["function", "variable"]


class ExpandedRoles(Record):
    roles: tuple[ExpandedRole, ...] = ()


class RenamePlan(Record):
    names: tuple[NamePair, ...]  # The symbol, and the functions that defstruct named after it.


class LooseDefinition(Record):
    label: str
    code: str
    package: str
    file: FileName


class Renamed(Text):
    loose: tuple[LooseDefinition, ...] = ()  # Those in files that no system lists.
    undo: str | None = None  # The id of a change, if it has reset any variable.


class UnusedDependency(Record):
    name: str
    has_package: bool = False
    named_by: tuple[str, ...] = ()  # The places of defpackage forms that name its package.
    brings: tuple[str, ...] = ()  # Systems that are used, and that only it depends on.
    used_by: tuple[str, ...] = ()  # Systems that use it, and have it only through this one.


class Unused(Record):
    name: str
    count: int = 0
    unused: tuple[UnusedDependency, ...] = ()
