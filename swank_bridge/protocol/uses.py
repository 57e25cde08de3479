"""The operations, and their results, behind uses, rename and unused."""

from typing import Literal

from swank_bridge.protocol.capabilities import Capability
from swank_bridge.protocol.invocation import Operation
from swank_bridge.protocol.records import FileName, Record, References, Text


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


PACKAGES = Operation("xref/packages", "names", PackageList, Capability.SYSTEMS)
ALL_REFERENCES = Operation("xref/all", "home name", References, Capability.SYSTEMS)
ROLES = Operation("xref/roles", "home name forms", ExpandedRoles, Capability.SYSTEMS)
PLAN_RENAME = Operation(
    "renamable/plan", "home name to compile project", RenamePlan, Capability.SYSTEMS, "project"
)
# Each of `files` starts with the image's own name for the file.
RENAME = Operation(
    "rename/apply", "home names files undoing project", Renamed, Capability.SYSTEMS, "project"
)
UNUSED = Operation("unused/dependencies", "system project", Unused, Capability.SYSTEMS, "project")
