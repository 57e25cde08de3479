"""How the names in a text are normalised and compared."""

import re

from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Node

PACKAGE_DEFINERS = ("defpackage", "define-package")
_DEFINER = re.compile(
    r"(.*-)?def(?!ault|inition|(ined|iner|er|erred|late|s)\b).*(?<!-p)|(def-)?test"
)
_PACKAGE_PREFIX = re.compile(r"(?<![^\s('])[^\s()'\":|#]+::?(?=[^\s:])")
_SYMBOL = re.compile(r"(?:([^\s()'\":|#]++)::?)?(?:\|[^|]*+\||[^\s()'|])++")
_STANDARD_NICKNAMES = {"cl": "common-lisp", "cl-user": "common-lisp-user"}


def is_definer(operator: str) -> bool:
    return bool(_DEFINER.fullmatch(operator))


def tidy(node: Node, syntax: Syntax, *, bare: bool = True) -> str:
    """Normalise a name: one line and, in Common Lisp, lower case. `bare` drops its packages."""
    text = node.one_line.replace("( ", "(").replace(" )", ")")
    if syntax is not COMMON_LISP:
        return text
    text = text if "|" in text else text.lower()
    return without_packages(text) if bare else text


def without_packages(name: str) -> str:
    if ":" not in name or '"' in name:
        return name
    before, bar, after = name.partition("|")
    return _PACKAGE_PREFIX.sub("", before + bar) + after


def designated(node: Node, syntax: Syntax, *, bare: bool = True) -> str:
    """Return the name that foo, 'foo, :foo, #:foo and "foo" all stand for."""
    return tidy(node, syntax, bare=bare).lstrip("#':").strip('"')


def packages_in(name: str) -> list[str]:
    """Return the package prefix of each symbol in a name, or "" where it has none."""
    return [package.lower() for package in _SYMBOL.findall(name)]


def may_mean(asked: str, written: str, current: str, nicknames: dict[str, str]) -> bool:
    """Whether the prefix `asked` fits a symbol with the prefix `written` in package `current`.

    Without a Lisp, only the standard package is known to be inherited.
    """
    wanted, own = (
        nicknames.get(one) or _STANDARD_NICKNAMES.get(one, one)
        for one in (asked, written or current or "cl-user")
    )
    return not asked or wanted == own or (wanted == "common-lisp" and not written)
