"""The outline of a text: its forms, the definitions inside them, and their names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from swank_bridge.source.annotations import annotated
from swank_bridge.source.names import designated, is_definer, tidy, without_packages
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Node, parse

_METHODS = ("defmethod", "cl-defmethod")
# Any form that is no definition may wrap some. These have no name, whatever they hold.
_WRAPPER = re.compile(
    r"progn|eval-when|locally|let\*?|flet|labels|(symbol-)?macrolet|when|unless"
    r"|eval-(and|when)-compile|with-eval-after-load"
)
_HOLDS_NO_DEFINITIONS = re.compile(
    r"(back|quasi)?quote|function|(named-)?lambda|declaim|declare|assert|p?set[fq]|push(new)?"
)
_BINDS_FIRST = re.compile(r"(cl-)?(.*let\*?|labels|do\*?|dolist|dotimes|.*-bind)")
_MAY_BIND_FIRST = re.compile(r"(with|do)-.*")
_WITH_CLAUSES = re.compile(r"cond|(cl-)?[ce]?(type)?case|pcase")


@dataclass(frozen=True)
class Definition:
    """A top-level form, or a definition in a wrapper such as eval-when. Names are normalised."""

    node: Node
    top: Node  # The top-level form that it is, or is in.
    line: int  # Where the form starts, after any #+feature or annotation.
    operator: str
    name: str = ""
    qualifiers: tuple[str, ...] = ()
    specializers: tuple[str, ...] | None = None  # Of a method.
    spelling: tuple[str, ...] = ("",)  # The name and specializers, with their package prefixes.
    package: str = ""  # That of the in-package before it.
    has_namesake: bool = False  # Whether only a package prefix tells it from another form.
    section: str = ""  # Of a slot in a define-object. Its operator is then the name of its type.

    @property
    def defines(self) -> bool:
        return bool(self.name) and not self.section and is_definer(self.operator)

    @property
    def label(self) -> str:
        """Return a name that `find` takes. It has package prefixes only if it needs them."""
        if self.has_namesake:
            return self.full_label
        return self._label(self.name, self.specializers or ())

    @property
    def full_label(self) -> str:
        return self._label(self.spelling[0], self.spelling[1:])

    def _label(self, name: str, specializers: tuple[str, ...]) -> str:
        classes = "" if self.specializers is None else f"({' '.join(specializers)})"
        return " ".join(filter(None, (self.operator, name, *self.qualifiers, classes)))


def outline(text: str, syntax: Syntax) -> list[Definition]:
    """Return the forms of a balanced text, in order."""
    return outline_of(parse(text, syntax), syntax)


def outline_of(nodes: list[Node], syntax: Syntax) -> list[Definition]:
    forms: list[Definition] = []
    line, counted, package = 1, 0, ""
    for top in annotated(nodes, syntax):
        first, waiting = len(forms), [top]
        while waiting:
            node = waiting.pop()
            operator = _operator(node, syntax)
            if operator == "in-package" and node.items[1:]:
                package = designated(node.items[1], syntax)
            if node is top or is_definer(operator):
                line, counted = line + node.source.count("\n", counted, node.body), node.body
                found = _describe(Definition(node, top, line, operator, package=package), syntax)
                if node is top or (found.defines and not found.name.isdigit()):
                    forms.append(found)
            waiting += reversed(_wrapped(node, operator, syntax))
        if len(forms) > first + 1 and top.items[1].is_list:
            forms[first] = replace(forms[first], name="", spelling=("",))
    return _with_namesakes(forms)


def _operator(node: Node, syntax: Syntax) -> str:
    if node.is_list and node.items and not node.items[0].items:
        return tidy(node.items[0], syntax)
    return ""


def _wrapped(node: Node, operator: str, syntax: Syntax) -> list[Node]:
    """Return the lists in a form that may be definitions, or hold some."""
    if not operator or is_definer(operator) or _HOLDS_NO_DEFINITIONS.fullmatch(operator):
        return []
    inner = node.items[1:]
    if inner and _binds(operator, _operator(inner[0], syntax)):
        inner = inner[1:]
    if _WITH_CLAUSES.fullmatch(operator):
        clauses = inner if operator == "cond" else inner[1:]
        inner = [form for clause in clauses if clause.is_list for form in clause.items[1:]]
    return [form for form in annotated(inner, syntax) if form.is_list]


def _binds(operator: str, first: str) -> bool:
    """Whether the operator's first argument, a list that starts with `first`, names variables."""
    if _MAY_BIND_FIRST.fullmatch(operator):
        return first in ("def", "test")
    return bool(_BINDS_FIRST.fullmatch(operator))


def _describe(form: Definition, syntax: Syntax) -> Definition:
    node, rest = form.node, form.node.items[1:]
    if not form.operator:
        return replace(form, operator=" ".join(node.text[:30].split()))
    if not rest or _WRAPPER.fullmatch(form.operator):
        return form
    qualifiers, classes = signature(rest[1:], syntax) if form.operator in _METHODS else ((), None)
    name = name_of(rest[0], syntax)
    return replace(
        form,
        name=bare(name, syntax),
        qualifiers=qualifiers,
        specializers=None if classes is None else tuple(bare(one, syntax) for one in classes),
        spelling=(name, *(classes or ())),
    )


def _with_namesakes(forms: list[Definition]) -> list[Definition]:
    spellings = defaultdict(set)
    for form in forms:
        spellings[form.label].add(form.spelling)
    return [
        replace(form, has_namesake=True) if len(spellings[form.label]) > 1 else form
        for form in forms
    ]


def bare(name: str, syntax: Syntax) -> str:
    return without_packages(name) if syntax is COMMON_LISP else name


def name_of(node: Node, syntax: Syntax) -> str:
    """Return a definition's name, dropping the options of (name options), as in defstruct."""
    if node.items and tidy(node.items[0], syntax) != "setf":
        node = node.items[0]
    return designated(node, syntax, bare=False)[:200]


def signature(nodes: list[Node], syntax: Syntax) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """Return a method's qualifiers and specializers, given what follows its name."""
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
        yield tidy(parameter.items[1], syntax, bare=False) if len(parameter.items) > 1 else "t"
