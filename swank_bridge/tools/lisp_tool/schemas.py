"""The JSON Schemas of registered tools. jsonschema is slow to import, and seldom needed."""

import json
from collections.abc import Mapping
from typing import Any

from swank_bridge.errors import BridgeError

_LONGEST = 8_000
# A client may refuse the whole list of tools over one of these.
_UNPORTABLE = ("oneOf", "anyOf", "allOf")


def check_schema(given: Mapping[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError

    schema = {"type": "object", "properties": {}, **given}
    text = json.dumps(schema)
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        problem = f"at {error.json_path}, {error.message}"
    else:
        if schema["type"] != "object" or (given and not {"type", "properties"} & set(given)):
            problem = 'write it as {"type": "object", "properties": {...}}'
        elif (
            '"$ref"' in text or '"$dynamicRef"' in text or any(key in schema for key in _UNPORTABLE)
        ):
            problem = "some clients refuse $ref, and oneOf, anyOf or allOf at the top. Flatten it"
        elif len(text) > _LONGEST:
            problem = f"it has more than {_LONGEST:,} characters"
        else:
            return schema
    raise BridgeError("bad-argument", f"The schema cannot be used: {problem}.")


def check_arguments(
    tool: str, schema: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments, with their defaults, and with "3" taken for 3 where a number is due."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    rules = {n: r for n, r in schema.get("properties", {}).items() if isinstance(r, dict)}
    values = {name: rule["default"] for name, rule in rules.items() if "default" in rule}
    values |= {name: _coerce(value, rules.get(name, {})) for name, value in given.items()}
    # A misspelt argument is an error, unless the schema says that others are welcome.
    strict = {"additionalProperties": not schema.get("properties"), **schema}
    if error := best_match(Draft202012Validator(strict, registry=Registry()).iter_errors(values)):
        where = f"{error.json_path[2:]}: " if error.path else ""
        raise BridgeError("bad-argument", f"{tool}: {where}{error.message[:500]}.")
    return values


def _coerce(value: Any, rule: Mapping[str, Any]) -> Any:
    if isinstance(value, str) and rule.get("type") in ("integer", "number", "boolean"):
        try:
            value = json.loads(value.lower())
        except ValueError:
            return value
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and rule.get("type") == "integer" else value
