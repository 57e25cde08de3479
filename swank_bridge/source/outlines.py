"""The outline of a text: its forms, the definitions inside them, and their names."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from swank_bridge import limits
from swank_bridge.source.annotations import annotated
from swank_bridge.source.names import designated, is_definer, tidy, without_packages
from swank_bridge.source.tokens import COMMON_LISP, Syntax
from swank_bridge.source.tree import Node, top_level

_MAX_SIGNATURE = 50  # Qualifiers, or parameters.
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


@dataclass(slots=True)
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


def outline(text: str, syntax: Syntax, context: str | None = None) -> list[Definition]:
    """Return the forms of a balanced text, in order. `context` is the file that it is meant for."""
    return with_namesakes(list(each_form(text, syntax, context)))


def top_forms(text: str, syntax: Syntax, context: str | None = None) -> Iterator[Node]:
    return annotated(top_level(text, syntax, context), syntax)


def each_form(text: str, syntax: Syntax, context: str | None = None) -> Iterator[Definition]:
    """Yield the outline without holding it, and so without knowing of namesakes."""
    line, counted, package = 1, 0, ""

    def family(top: Node) -> Iterator[Definition]:
        nonlocal line, counted, package
        waiting: list[Iterator[Node]] = [iter([top])]
        while waiting:
            if (node := next(waiting[-1], None)) is None:
                waiting.pop()
                continue
            parts = node.first(2) if node.is_list else []
            operator = _operator(parts, syntax)
            if operator == "in-package" and parts[1:]:
                package = designated(parts[1], syntax)
            defines = is_definer(operator)
            if node is top or defines:
                line, counted = line + text.count("\n", counted, node.body), node.body
                found = Definition(node, top, line, operator, package=package)
                _describe(found, parts, syntax)
                if node is top or (found.name and not found.name.isdigit()):
                    yield found
            if operator and parts[1:] and not defines and len(waiting) < limits.NESTING:
                waiting.append(_wrapped(node, operator, parts[1], syntax))

    for top in top_forms(text, syntax, context):
        forms = family(top)
        whole, *inner = islice(forms, 2)
        if inner and top.first(2)[1].is_list:
            whole.name, whole.spelling = "", ("",)
        yield from chain([whole], inner, forms)


def with_namesakes(forms: list[Definition]) -> list[Definition]:
    """Mark the forms that only a package prefix tells from another, and return them all."""
    labels = [form.label for form in forms]
    spellings = dict(zip(labels, (form.spelling for form in forms), strict=True))
    shared = {
        one for one, form in zip(labels, forms, strict=True) if form.spelling != spellings[one]
    }
    for label, form in zip(labels, forms, strict=True):
        form.has_namesake = label in shared
    return forms


def _operator(parts: list[Node], syntax: Syntax) -> str:
    return tidy(parts[0], syntax) if parts and not parts[0].first(1) else ""


def _wrapped(node: Node, operator: str, argument: Node, syntax: Syntax) -> Iterator[Node]:
    """Yield the lists in a form that may be definitions, or hold some."""
    if _HOLDS_NO_DEFINITIONS.fullmatch(operator):
        return
    first = _operator(argument.first(1), syntax) if argument.is_list else ""
    inner = node.elements(2 if _binds(operator, first) else 1)
    if _WITH_CLAUSES.fullmatch(operator):
        clauses = inner if operator == "cond" else islice(inner, 1, None)
        inner = (form for clause in clauses if clause.is_list for form in clause.elements(1))
    yield from (form for form in annotated(inner, syntax) if form.is_list)


def _binds(operator: str, first: str) -> bool:
    """Whether the operator's first argument, a list that starts with `first`, names variables."""
    if _MAY_BIND_FIRST.fullmatch(operator):
        return first in ("def", "test")
    return bool(_BINDS_FIRST.fullmatch(operator))


def _describe(form: Definition, parts: list[Node], syntax: Syntax) -> None:
    """Fill in the form's name, given its first two elements."""
    node = form.node
    if not form.operator:
        form.operator = " ".join(node.source[node.body : min(node.body + 30, node.end)].split())
    elif parts[1:] and not _WRAPPER.fullmatch(form.operator):
        name = name_of(parts[1], syntax)
        form.name, form.spelling = bare(name, syntax), (name,)
        if form.operator in _METHODS:
            form.qualifiers, classes = signature(node.elements(2), syntax)
            if classes is not None:
                form.specializers = tuple(bare(one, syntax) for one in classes)
                form.spelling += classes


def bare(name: str, syntax: Syntax) -> str:
    return without_packages(name) if syntax is COMMON_LISP else name


def name_of(node: Node, syntax: Syntax) -> str:
    """Return a definition's name, dropping the options of (name options), as in defstruct."""
    if (head := node.first(1)) and tidy(head[0], syntax) != "setf":
        node = head[0]
    return designated(node, syntax, bare=False)[:200]


def signature(
    nodes: Iterable[Node], syntax: Syntax
) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """Return a method's qualifiers and specializers, given what follows its name."""
    qualifiers: list[str] = []
    for node in islice(nodes, _MAX_SIGNATURE):
        if node.is_list:
            return tuple(qualifiers), tuple(_specializers(node, syntax))
        qualifiers.append(tidy(node, syntax))
    return tuple(qualifiers), None


def _specializers(parameters: Node, syntax: Syntax) -> Iterator[str]:
    for parameter in parameters.first(_MAX_SIGNATURE):
        if parameter.source[parameter.body] == "&":
            return
        kind = next(parameter.elements(1), None)
        yield tidy(kind, syntax, bare=False) if kind else "t"
