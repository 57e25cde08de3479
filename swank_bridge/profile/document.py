"""A YAML file as plain data that remembers the line of every key.

Scalars stay text, and the schema decides what they mean. So `"4005"` is a port, and YAML's own
guesses (`NO` is false, `1.10` is 1.1, `010` is 8) never change a package name or a variable.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from swank_bridge.errors import BridgeError

MAX_BYTES = 1_000_000
MAX_VALUES = 10_000  # YAML aliases can expand a small file enormously.

Key = tuple[str | int, ...]


def bad_profile(where: str | Path, message: str) -> BridgeError:
    return BridgeError("bad-profile", f"{where}: {message}")


@dataclass
class Document:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Key, str] = field(default_factory=dict)  # FILE:LINE of each key.

    def error(self, key: Key, message: str) -> BridgeError:
        """Return an error about `key`, at its line or else that of the nearest enclosing key."""
        around = (key[:length] for length in range(len(key), 0, -1))
        where = next((self.lines[k] for k in around if k in self.lines), f"{self.path}:1")
        name = ".".join(part for part in key if isinstance(part, str))
        return bad_profile(where, f"{name}: {message}" if name else message)

    def over(self, base: "Document") -> "Document":
        """Return `base` changed by this document: mappings merge, and the rest is replaced."""
        return Document(self.path, _merge(base.data, self.data), base.lines | self.lines)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            inherited = base.get(key)
            merged[key] = _merge(inherited if isinstance(inherited, dict) else {}, value)
        else:
            merged[key] = value
    return merged


def read_document(path: Path) -> Document:
    text = _read_text(path)
    document = Document(path)
    try:
        roots = [r for r in yaml.compose_all(text, yaml.SafeLoader) if not _is_null(r)]
        if not roots:
            raise document.error((), "the file is empty. Begin with a line such as extends: sbcl")
        if len(roots) > 1:
            where = _locate(path, roots[1])
            raise bad_profile(where, "a second document begins. Keep one profile in each file.")
        if not isinstance(roots[0], yaml.MappingNode):
            where = _locate(path, roots[0])
            raise bad_profile(where, "expected lines of key: value, with a space after the colon.")
        document.data = _convert(roots[0], (), document)
    except yaml.MarkedYAMLError as error:
        raise _explain_syntax(path, text, error) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"the character U+{ord(text[error.position]):04X} is not allowed. Delete it."
        raise bad_profile(f"{path}:{line}", message) from error
    except RecursionError:
        raise document.error((), "values nest without end. Remove the alias or brackets.") from None
    return document


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise bad_profile(path, f"cannot be read: {error.strerror}. Check the path.") from error
    if len(raw) > MAX_BYTES:
        raise bad_profile(path, f"over {MAX_BYTES:,} bytes, so not a profile. Check the path.")
    try:
        # YAML and JSON tell UTF-8, -16 and -32 apart by the same rule.
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = "the text is neither UTF-8 nor UTF-16. Save the file as UTF-8."
        raise bad_profile(f"{path}:{line}", message) from error
    # Text copied from a web page may have no-break spaces, which look like ordinary ones.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def _convert(node: yaml.Node, key: Key, document: Document) -> Any:
    if len(document.lines) > MAX_VALUES:
        raise document.error((), f"over {MAX_VALUES:,} values. Remove the aliases that repeat.")
    if isinstance(node, yaml.ScalarNode):
        return None if _is_null(node) else node.value
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            document.lines[(*key, index)] = _locate(document.path, item)
        return [_convert_item(item, (*key, i), document) for i, item in enumerate(node.value)]
    mapping = {}
    for name, value in node.value:
        where = _locate(document.path, name)
        if not isinstance(name, yaml.ScalarNode):
            raise bad_profile(where, "a key must be a word. Put text with brackets in quotes.")
        inner = (*key, name.value)
        first = document.lines.get(inner)
        document.lines[inner] = where
        if first:
            raise document.error(inner, f"the key is already set at {first}. Keep one of the two.")
        mapping[name.value] = _convert(value, inner, document)
    return mapping


def _convert_item(node: yaml.Node, key: Key, document: Document) -> Any:
    """Keep an unquoted `{boot}` or `~` in a list as text. YAML reads a mapping and a null."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    value = _convert(node, key, document)
    return "{boot}" if value == {"boot": None} else value


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _locate(path: Path, node: yaml.Node) -> str:
    return f"{path}:{node.start_mark.line + 1}"


def _explain_syntax(path: Path, text: str, error: yaml.MarkedYAMLError) -> BridgeError:
    problem, context = error.problem or "", error.context or ""
    # A bracket, quote or key left open is noticed lines later; the context is where it began.
    left_open = any(word in context for word in ("flow", "quoted", "simple key"))
    mark = (error.context_mark if left_open else None) or error.problem_mark
    number = mark.line + 1 if mark else 1
    line = "".join(text.split("\n")[number - 1 : number])
    if "\\t" in problem or line.lstrip(" ").startswith("\t"):
        message = "YAML does not allow a tab here. Use spaces."
    elif "escape" in problem:
        message = f"{problem}. Put text with backslashes in 'single quotes'."
    else:
        message = (
            f"not valid YAML: {' '.join(filter(None, (context, problem)))}. Check the indentation "
            "and brackets, and put text with punctuation in 'single quotes'."
        )
    return bad_profile(f"{path}:{number}", f"{message} The line is: {line.strip()[:120]}")
