"""Symbols as Common Lisp's standard reader spells them: prefixes, escapes and letter case."""

import re
from typing import NamedTuple

from swank_bridge.source.tokens import COMMENTS, COMMON_LISP, Kind, tokenize
from swank_bridge.source.tree import Node

_PART = r"""(?:[^:|\\\s()'"`,;]|\\.|\|(?:[^|\\]|\\.)*+\|)"""
_SYMBOL = re.compile(rf"(?:(#|(?!#){_PART}*+)(::?))?((?!#){_PART}++)", re.DOTALL)
_PIECE = re.compile(r"\\(.)|\|((?:[^|\\]|\\.)*)\||([^|\\]+)", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+/\d+|(\d+\.?\d*|\.\d+)([defls][+-]?\d+)?)|\.+", re.IGNORECASE)
_NEEDS_NO_ESCAPE = re.compile(r"""(?!#)[^:|\\\s()'"`,;]+""")


class Spelling(NamedTuple):
    package: str | None  # None without a prefix; "" for a keyword; "#" if it is uninterned.
    marker: str
    name: str  # As the reader makes it, which is mostly upper case.
    offset: int  # Where the name starts in the token.

    @property
    def is_interned(self) -> bool:
        return self.package not in ("", "#")


class Symbol(NamedTuple):
    home: str
    name: str

    def __str__(self) -> str:
        return f"{written(self.home)}::{written(self.name)}"


def read_symbol(token: str) -> Spelling | None:
    if not (match := _SYMBOL.fullmatch(token)) or _NUMBER.fullmatch(token):
        return None
    package = None if match[1] is None else _read_name(match[1])
    return Spelling(package, match[2] or "", _read_name(match[3]), match.start(3))


def _read_name(text: str) -> str:
    return "".join(
        escaped or re.sub(r"\\(.)", r"\1", barred) or _upper(plain)
        for escaped, barred, plain in _PIECE.findall(text)
    )


def _upper(text: str) -> str:
    """Lisp changes the case only of letters that have one partner, so not that of ß."""
    return "".join(up if len(up := letter.upper()) == 1 else letter for letter in text)


def written(name: str, model: str = "a") -> str:
    """Return a token for `name`, in the letter case of the token `model`."""
    if name != _upper(name) or not _NEEDS_NO_ESCAPE.fullmatch(name) or _NUMBER.fullmatch(name):
        return "|" + re.sub(r"[|\\]", r"\\\g<0>", name) + "|"
    if model.startswith("|"):
        return f"|{name}|"
    if model.isupper():
        return name
    if model.istitle():
        return name.title()
    return name.capitalize() if model[:1].isupper() else name.lower()


def split_prefixes(node: Node) -> tuple[list[str], int]:
    """Return the quotes and the like before a form, and where the form itself starts."""
    if node.source[node.body] not in "'`,#":
        return [], node.body
    prefixes = []
    for kind, start, end in tokenize(node.source, COMMON_LISP, node.body):
        if kind is Kind.PREFIX:
            prefixes.append(node.source[start:end])
        elif kind not in COMMENTS:
            return prefixes, start
    return prefixes, node.end


def designator(node: Node) -> tuple[str, int, int] | None:
    """Return the name that foo, 'foo, :foo, #:foo or "FOO" stands for, and where it is written."""
    prefixes, start = split_prefixes(node)
    token = node.source[start : node.end]
    if node.items or prefixes not in ([], ["'"]):
        return None
    if token.startswith('"'):
        return re.sub(r"\\(.)", r"\1", token[1:-1]), start + 1, node.end - 1
    spelling = read_symbol(token)
    return (spelling.name, start + spelling.offset, node.end) if spelling else None


def designated_name(node: Node) -> str | None:
    found = designator(node)
    return found[0] if found else None


def word(node: Node) -> str:
    """Return an atom in lower case and without its package, to be compared with standard names."""
    if node.items:
        return ""
    text = node.text.lower()
    return text if text[0] in ":#\"'`," else text.rpartition(":")[2]


def operator_of(node: Node) -> str:
    return word(node.items[0]) if node.items else ""
