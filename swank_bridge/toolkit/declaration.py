"""A tool is declared once. Its schema, its validation and its reference page follow from that."""

import inspect
import json
import re
import types
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from swank_bridge import limits
from swank_bridge.errors import BridgeError, suggest
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.manual import Description
from swank_bridge.toolkit.reply import Reply

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
# Here an empty string is a value. Anywhere else, it is how some models say "not given".
_MAY_BE_EMPTY = {"text", "body", "content"}


def _split_names(given: object) -> object:
    if not isinstance(given, str):
        return given
    if given.startswith("["):
        return json.loads(given)
    return re.findall(r"\([^)]*\)|[^\s,]+", given)  # (setf name) is one name.


def _parse_if_text(given: object) -> object:
    return json.loads(given) if isinstance(given, str) else given


OR_AS_JSON = BeforeValidator(_parse_if_text)  # Some clients send an object as its text.
Names = Annotated[list[str], BeforeValidator(_split_names)]
Timeout = Annotated[float, Field(ge=0, le=limits.TIMEOUT_SECONDS)]


class Arguments(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )


class InImage(Arguments):
    """Explained once, in the server's instructions, to keep the tool list short."""

    image: str | None = None
    timeout: Timeout = limits.DEFAULT_TIMEOUT_SECONDS


class InPackage(InImage):
    package: str | None = None


def about(description: str, **constraints: Any) -> Any:
    """Describe an argument. Use it inside `Annotated`."""
    return Field(description=description, **constraints)


Handler: TypeAlias = Callable[[Call, Any], Awaitable[Reply]]


@dataclass(frozen=True)
class Tool(Description):
    run: Callable[[Call, Mapping[str, Any]], Awaitable[Reply]] = field(kw_only=True, compare=False)


class _Declared:
    """Checks the arguments of a declared tool, and calls its handler with them."""

    def __init__(self, name: str, arguments: type[Arguments], handler: Handler) -> None:
        self.name, self.arguments, self.handler = name, arguments, handler
        fields = arguments.model_fields
        own_first = sorted(fields, key=lambda name: name in InPackage.model_fields)
        self._fields = {fields[name].alias or name: fields[name] for name in own_first}
        self._spellings = {name.lower(): name for name in self._fields}
        self._with_choices = {name for name, field in self._fields.items() if _choices(field)}

    def schema(self) -> dict[str, Any]:
        """Return a flat JSON schema: no $ref, no anyOf and no null, which some clients refuse."""
        properties = {name: _property(field) for name, field in self._fields.items()}
        required = [name for name, field in self._fields.items() if field.is_required()]
        return {"type": "object", "properties": properties} | (
            {"required": required} if required else {}
        )

    async def run(self, call: Call, given: Mapping[str, Any]) -> Reply:
        arguments = self._parse(given)
        if "timeout" in arguments.model_fields_set:
            call.allow(arguments.__dict__["timeout"])
        return await self.handler(call, arguments)

    def _parse(self, given: Mapping[str, Any]) -> Arguments:
        fields = self._fields
        tidy = {}
        for key, value in given.items():
            if (name := self._spellings.get(key.lower().replace("-", "_"))) is None:
                raise BridgeError(
                    "bad-argument", f"{self.name} has no argument {key}. {suggest(key, fields)}"
                )
            if value is None or (value == "" and name not in _MAY_BE_EMPTY):
                continue
            if isinstance(value, str) and name in self._with_choices:
                value = value.strip().lstrip(":").lower().replace("-", "_")
            tidy[name] = value
        try:
            return self.arguments.model_validate(tidy)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise BridgeError(
                "bad-argument", f"{self.name}: {_complaint(name, fields[name], problem)}"
            ) from None


def _complaint(name: str, field: FieldInfo, problem: Mapping[str, Any]) -> str:
    choices = _choices(field)
    if problem["type"] == "missing":
        return f"{name} is required, and must not be empty. {suggest('', choices) * bool(choices)}"
    given = repr(problem["input"])[:80]
    if choices:
        return f"{name} cannot be {given}. Choose from: {', '.join(choices)}."
    return f"{name} cannot be {given}. {problem['msg']}."


def _base_type(field: FieldInfo) -> Any:
    kind = field.annotation
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    return kind


def _choices(field: FieldInfo) -> tuple[str, ...]:
    kind = _base_type(field)
    return typing.get_args(kind) if typing.get_origin(kind) is Literal else ()


def _property(field: FieldInfo) -> dict[str, Any]:
    kind = _base_type(field)
    schema: dict[str, Any]
    if choices := _choices(field):
        schema = {"type": "string", "enum": list(choices)}
    elif typing.get_origin(kind) is list:
        schema = {"type": "array", "items": {"type": _JSON_TYPES[typing.get_args(kind)[0]]}}
    else:
        schema = {"type": _JSON_TYPES[typing.get_origin(kind) or kind]}
    if field.description:
        schema["description"] = field.description
    return schema


_A = TypeVar("_A", bound=Arguments)


def tool(
    *, read_only: bool = False, runs_code: bool = True, like: Tool | None = None
) -> Callable[[Callable[[Call, _A], Awaitable[Reply]]], Tool]:
    """Make a tool of a handler. Its name, docstring and argument type are the tool's.

    With `like`, it takes the place of that tool, under its name and description.
    """

    def declare(handler: Callable[[Call, _A], Awaitable[Reply]]) -> Tool:
        name = like.name if like else handler.__name__
        description = (
            like.description if like else " ".join((inspect.getdoc(handler) or "").split())
        )
        declared = _Declared(name, typing.get_type_hints(handler)["arguments"], handler)
        return Tool(
            name,
            description,
            declared.schema(),
            read_only,
            runs_code=runs_code and not read_only,
            run=declared.run,
        )

    return declare


_T = TypeVar("_T")


def needed(value: _T | None, name: str, action: str) -> _T:
    """Return an argument that only some actions require."""
    if value is None:
        raise BridgeError("bad-argument", f"The action {action} needs the argument {name}.")
    return value
