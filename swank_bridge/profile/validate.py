"""From a document to a profile, or to an error that says what to change and where."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.profile.document import Document, Key
from swank_bridge.profile.schema import (
    ContainerSection,
    Launch,
    Patterns,
    Ports,
    Profile,
    Repl,
    Transport,
)

FORMAT = 1

_FROM_THE_FILE = ("name", "path")
_KEYS: dict[Key, list[str]] = {
    (): ["format", *(key for key in Profile.model_fields if key not in _FROM_THE_FILE)],
    ("launch",): list(Launch.model_fields),
    ("container",): list(ContainerSection.model_fields),
    ("ports",): list(Ports.model_fields),
    ("patterns",): list(Patterns.model_fields),
    ("repl",): list(Repl.model_fields),
}

# What was wanted, by the first word of pydantic's error type or by the key.
_EXPECTED = {
    "ports": "a port number from 1 to 65535",
    "timeout": "a number of seconds above 0, such as 180",
    "cpus": "a number of processors above 0, such as 1.5",
    "bool": "true or false",
    "int": "a whole number",
    "greater": "a larger number",
    "model": "indented lines of key: value",
    "dict": "indented lines of key: value",
    "tuple": "a list such as [one, two]",
    "frozen": "a list such as [one, two]",
}


def check_header(document: Document) -> None:
    """Check the keys that are not inherited, before the file is merged with its parent."""
    version = document.data.pop("format", None) or str(FORMAT)
    if not (isinstance(version, str) and version.strip().isdecimal() and float(version) >= 1):
        raise document.error(("format",), f"expected a whole number. Write format: {FORMAT}")
    if float(version) > FORMAT:
        raise document.error(
            ("format",),
            f"this profile is in format {version}, and this swank-bridge reads format {FORMAT}. "
            "Upgrade swank-bridge.",
        )
    for key in _FROM_THE_FILE:
        if key in document.data:
            raise document.error((key,), f"a profile has the {key} of its file. Remove this key.")
    if not isinstance(document.data.get("extends"), str | None):
        raise document.error(("extends",), "expected the name or file of one profile.")


def validate(document: Document) -> Profile:
    identity = {"name": document.path.stem, "path": document.path}
    try:
        profile = Profile.model_validate(document.data | identity)
    except ValidationError as error:
        # A misspelt key comes first: it is the usual reason for a missing one.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise _explain(document, first) from error
    if profile.transport is Transport.STDIO:
        _check_repl(document, profile)
    return profile


def _check_repl(document: Document, profile: Profile) -> None:
    patterns, repl = profile.patterns, profile.repl
    if not patterns.prompt:
        raise document.error(("transport",), "stdio needs patterns.prompt. Add it.")
    for name, pattern in patterns:
        if pattern and pattern.fullmatch(""):
            raise document.error(("patterns", name), "it matches empty text. Make it longer.")
    if patterns.debugger and not repl.abort:
        message = "a debugger needs repl.abort, the command that leaves one level. Add it."
        raise document.error(("patterns", "debugger"), message)
    for name in ("evaluate", "frame_eval", "restart_with"):
        if (command := getattr(repl, name)) and "{form}" not in command and "{code}" not in command:
            raise document.error(("repl", name), "it has no place for code. Add {form} or {code}.")


def _explain(document: Document, problem: Mapping[str, Any]) -> BridgeError:
    key = tuple(part for part in problem["loc"] if part != "[key]")
    match problem["type"]:
        case "extra_forbidden":
            message = f"unknown key. {_unknown_key_hint(key)}"
        case "missing":
            message = "the key is missing. Add it, or extend a profile that has it."
        case "value_error":
            message = str(problem["ctx"]["error"])
        case kind:
            message = f"expected {_expected(key, kind)}, but found {_show(problem['input'])}."
    return document.error(key, message)


def _unknown_key_hint(key: Key) -> str:
    """Say where an unknown key belongs, if it is only indented wrongly, or what it resembles."""
    section, name = key[:-1], str(key[-1])
    sections = [str(home[0]) for home, names in _KEYS.items() if home and name in names]
    if name in _KEYS[()]:
        return "It belongs at the top level: remove its indentation."
    if sections:
        return f"It belongs under {' or '.join(sections)}: indent it there."
    return suggest(name, _KEYS[section])


def _expected(key: Key, kind: str) -> str:
    if len(key) == 2 and key[0] == "ports":
        return _EXPECTED["ports"]
    if key in (("launch", "timeout"), ("container", "timeout"), ("container", "cpus")):
        return _EXPECTED[str(key[1])]
    return _EXPECTED.get(kind.partition("_")[0], "text (in 'single quotes' if it has punctuation)")


def _show(value: object) -> str:
    if isinstance(value, str):
        return f'"{value[:60]}"'
    return "a list" if isinstance(value, list) else "a mapping"
