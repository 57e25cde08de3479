"""The parts of the docs that scripts/generate makes from declarations."""

import re
import typing

from swank_bridge.errors import CODES
from swank_bridge.folders import shipped
from swank_bridge.profile import Transport, load_profile
from swank_bridge.protocol import operations, person, records, uses
from swank_bridge.protocol.capabilities import Capability
from swank_bridge.toolkit.manual import Description, tool_page

_START, _END = "<!-- made by scripts/generate -->\n", "<!-- end -->\n"
_PLAIN = {str: "string", int: "integer", bool: "boolean"}


def _type(kind: typing.Any) -> str:
    inner = [one for one in typing.get_args(kind) if one not in (type(None), ...)]
    if records.AS_FILE in inner or records.AS_PROSE in inner:
        return "**path**" if records.AS_FILE in inner else "**text with paths**"
    if typing.get_origin(kind) is typing.Literal:
        return " or ".join(inner)
    if typing.get_origin(kind) is tuple:
        return f"list of {_type(inner[0])}"
    return _type(inner[0]) if inner else _PLAIN.get(kind) or str(kind.__name__)


def _table(title: str, heads: str, rows: typing.Iterable[typing.Iterable[str]]) -> str:
    lines = [heads.split(), ["---"] * len(heads.split()), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _operation_rows() -> typing.Iterator[list[str]]:
    for one in operations.ALL:
        paths = one.paths.split()
        arguments = [f"**{name}**" if name in paths else name for name in one.arguments.split()]
        result = "" if one.result is records.Record else one.result.__name__
        yield [
            f"`{one.name}`",
            ", ".join(arguments),
            result,
            one.capability or "",
            "yes" * one.follows,
        ]


def _record_rows() -> typing.Iterator[list[str]]:
    for name, kind in (vars(records) | vars(uses)).items():
        if isinstance(kind, type) and issubclass(kind, records.Record) and kind.model_fields:
            hints = typing.get_type_hints(kind, include_extras=True)
            fields = [f"`{key.replace('_', '-')}` {_type(hints[key])}" for key in kind.model_fields]
            yield [name, "; ".join(fields)]


def _capability_rows() -> typing.Iterator[list[str]]:
    for capability in Capability:
        needed_by = [f"`{one.name}`" for one in operations.ALL if one.capability is capability]
        needed_by += [
            f"`{one.name}` of kind {kind}"
            for one in operations.ALL
            for kind, needed in (one.by_kind or {}).items()
            if needed is capability
        ]
        yield [capability, ", ".join(needed_by) or "None: it is about messages"]


def _with_tables(page: str, tables: list[str]) -> str:
    return re.sub(f"(?s){_START}.*{_END}", lambda _: _START + "\n".join(tables) + _END, page)


def with_current_protocol(page: str) -> str:
    """Renew the tables of docs/internals/protocol.md."""
    words = (person.ToPerson, person.FromPerson, person.EditorAction, person.Mode, person.Wait)
    tables = [
        _table("Operations", "Name Arguments Result Capability Syncs", _operation_rows()),
        _table("Results", "Record Fields", _record_rows()),
        _table("Capabilities", "Capability Operations", _capability_rows()),
        _table(
            "The words of pairing",
            "Set Words",
            ([one.__name__, ", ".join(one)] for one in (*words, person.Activity)),
        ),
    ]
    return _with_tables(page, tables)


def with_current_table(page: str) -> str:
    """Renew the table in docs/reference/support.md of what each shipped profile can do."""
    profiles = [load_profile(str(path)) for path in sorted(shipped("profiles").glob("*.yaml"))]
    tables = []
    for transport in Transport:
        if group := [profile for profile in profiles if profile.transport is transport]:
            rows = [[f"By {transport}", *(profile.name for profile in group)]]
            rows.append(["---"] * len(rows[0]))
            for capability in Capability:
                marks = ["yes" * (capability in profile.capabilities) for profile in group]
                rows += [[capability, *marks]] * any(marks)
            tables.append("".join(f"| {' | '.join(row)} |\n" for row in rows))
    return _with_tables(page, tables)


def reference(tools: typing.Iterable[Description]) -> str:
    """Return docs/reference/tools.md."""
    codes = "\n".join(f"| `{code}` | {meaning} |" for code, meaning in CODES.items())
    pages = [
        "# Tool reference\n\nMade from the tools' declarations by `scripts/generate`. "
        "[The guide](../../swank_bridge/toolkit/guide.md) explains the replies.",
        *map(tool_page, tools),
        f"## Error codes\n\n| Code | Meaning |\n|---|---|\n{codes}",
    ]
    return "\n\n".join(pages) + "\n"
