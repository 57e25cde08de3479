"""Naming the forms of a text, and finding a form by its name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from swank_bridge.errors import BridgeError, suggest
from swank_bridge.source.balance import find_problem
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Node, parse

_DEFINER = re.compile(r"(.*-)?def.*|(def-)?test")
_METHODS = ("defmethod", "cl-defmethod")
_WRAPPER = re.compile(
    r"progn|eval-when|locally|let\*?|flet|labels|(symbol-)?macrolet|when|unless"
    r"|eval-(and|when)-compile|with-eval-after-load"
)
_PACKAGE_PREFIX = re.compile(r"(?<![^\s('])[^\s()'\":|]+::?(?=[^\s:])")
_AT_LINE = re.compile(r"(?:(.*)\s)?(?:@|line )([0-9]{1,9})|([0-9]{1,9})", re.DOTALL)


@dataclass(frozen=True)
class Definition:
    """A top-level form, or a definition in a wrapper such as eval-when. Names are normalised."""

    node: Node
    top: Node  # The top-level form that it is, or is in.
    line: int  # Where the form starts, after any #+feature.
    operator: str
    name: str = ""
    qualifiers: tuple[str, ...] = ()
    specializers: tuple[str, ...] | None = None  # Of a method.

    @property
    def defines(self) -> bool:
        return bool(self.name and _DEFINER.fullmatch(self.operator))

    @property
    def label(self) -> str:
        """Return a name that `find` takes."""
        specializers = "" if self.specializers is None else f"({' '.join(self.specializers)})"
        return " ".join(filter(None, (self.operator, self.name, *self.qualifiers, specializers)))


def tidy(node: Node, syntax: Syntax) -> str:
    """Normalise a name: one line and, in Common Lisp, lower case with no package prefixes."""
    text = re.sub(r"(?<=\() | (?=\))", "", " ".join(node.text.split()))
    if syntax is not COMMON_LISP or "|" in text:
        return text
    return text.lower() if '"' in text else _PACKAGE_PREFIX.sub("", text.lower())


def designated(node: Node, syntax: Syntax) -> str:
    """Return the name that foo, 'foo, :foo, #:foo and "foo" all stand for."""
    return tidy(node, syntax).lstrip("#':").strip('"')


def outline(text: str, syntax: Syntax) -> list[Definition]:
    """Return the forms of a balanced text, in order."""
    forms = []
    line, counted = 1, 0
    for top in parse(text, syntax):
        waiting = [top]
        while waiting:
            node = waiting.pop()
            line, counted = line + text.count("\n", counted, node.body), node.body
            found = _describe(node, top, line, syntax)
            if node is top or found.defines:
                forms.append(found)
            if _WRAPPER.fullmatch(found.operator):
                waiting += [inner for inner in reversed(node.items) if inner.is_list]
    return forms


def _describe(node: Node, top: Node, line: int, syntax: Syntax) -> Definition:
    if not (node.is_list and node.items) or node.items[0].items:
        return Definition(node, top, line, " ".join(node.text[:30].split()))
    head, *rest = node.items
    operator = tidy(head, syntax)
    if not rest or _WRAPPER.fullmatch(operator):
        return Definition(node, top, line, operator)
    signature = _signature(rest[1:], syntax) if operator in _METHODS else ((), None)
    return Definition(node, top, line, operator, _name(rest[0], syntax), *signature)


def _name(node: Node, syntax: Syntax) -> str:
    """Return a definition's name, dropping the options of (name options), as in defstruct."""
    if node.items and tidy(node.items[0], syntax) != "setf":
        node = node.items[0]
    return designated(node, syntax)[:200]


def _signature(nodes: list[Node], syntax: Syntax) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    qualifiers: list[str] = []
    for node in nodes:
        if node.is_list:
            return tuple(qualifiers), tuple(_specializers(node, syntax))
        qualifiers.append(tidy(node, syntax))
    return tuple(qualifiers), None


def _specializers(parameters: Node, syntax: Syntax) -> Iterator[str]:
    for parameter in parameters.items:
        if parameter.text.startswith("&"):
            return
        yield tidy(parameter.items[1], syntax) if len(parameter.items) > 1 else "t"


def find(forms: list[Definition], name: str, syntax: Syntax) -> Definition:
    """Return the one form that `[operator] name [qualifiers] [(specializers)] [@line]` names."""
    words, line = name.strip(), None
    if at := _AT_LINE.fullmatch(words):
        words, line = at[1] or "", int(at[2] or at[3])
    found = _matches(forms, words, syntax) if words else forms
    if line is not None:
        found = [one for one in found if _covers_line(one, line)]
        found = [one for one in found if one.node is not one.top] or found
    if len(found) == 1:
        return found[0]
    if found:
        lead = f"{len(found)} forms match {name}. Give one of these as name:"
        raise BridgeError("bad-argument", _candidates_message(lead, found))
    same_name = [one for one in forms if one.defines and one.name in words.lower().split()]
    if same_name:
        lead = f"No form matches {name}. There are:"
        raise BridgeError("not-found", _candidates_message(lead, same_name))
    hint = suggest(words, dict.fromkeys(one.name for one in forms if one.defines))
    hint = hint if len(hint) < 400 else "lisp_source outline lists the forms."
    raise BridgeError("not-found", f"No form matches {name}. {hint}")


def _candidates_message(lead: str, forms: list[Definition]) -> str:
    lines = [f"  {one.label} @{one.line}    {one.node.guard}".rstrip() for one in forms]
    return "\n".join([lead, *lines])


def _covers_line(form: Definition, line: int) -> bool:
    node = form.node
    first = form.line - node.source.count("\n", node.start, node.body)
    return first <= line <= form.line + node.source.count("\n", node.body, node.end)


def _matches(forms: list[Definition], words: str, syntax: Syntax) -> list[Definition]:
    if exact := [one for one in forms if one.label == words and one.name]:
        return exact
    try:
        asked = [] if find_problem(words, syntax) else parse(words, syntax)
    except ValueError:
        asked = []
    if not asked:
        return []
    if len(asked) == 1 and len(asked[0].items) > 1 and tidy(asked[0].items[0], syntax) != "setf":
        asked = asked[0].items  # As in (defun name).
    operator = tidy(asked[0], syntax)
    operator = "defmethod" if operator == ":method" else operator  # As in a backtrace.
    by_operator = [one for one in forms if one.operator == operator]
    return (
        _named([one for one in forms if one.defines], asked, syntax)
        or (_named(by_operator, asked[1:], syntax) if asked[1:] else by_operator)
        or _named(forms, asked, syntax)
    )


def _named(forms: list[Definition], asked: list[Node], syntax: Syntax) -> list[Definition]:
    name = _name(asked[0], syntax)
    found = [one for one in forms if one.name == name]
    if not asked[1:]:
        return found
    qualifiers, of_parameters = _signature(asked[1:], syntax)
    found = [one for one in found if one.qualifiers == qualifiers]
    if of_parameters is None:
        return found
    as_written = tuple(tidy(item, syntax) for item in asked[1 + len(qualifiers)].items)
    for wanted in (as_written, of_parameters):
        if chosen := [
            one for one in found if _same_specializers(one.specializers, wanted, as_written)
        ]:
            return chosen
    return []


def _same_specializers(
    own: tuple[str, ...] | None, wanted: tuple[str, ...], as_written: tuple[str, ...]
) -> bool:
    """Trailing T specializers may be omitted. Bare words are class names, not parameter names."""
    if own is None or (wanted != as_written and set(wanted) == {"t"}):
        return False
    return own == wanted + ("t",) * (len(own) - len(wanted))
