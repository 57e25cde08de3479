"""Finding a name in Common Lisp code, with as much of its scope as the text shows.

The standard operators are known. Any other is taken to evaluate its arguments, unless its name
says that it defines or binds something. No macro is expanded, so no code runs.
"""

import bisect
import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from swank_bridge.source.foreign import lex
from swank_bridge.source.mentions import Mention, Role, as_word
from swank_bridge.source.names import is_definer
from swank_bridge.source.symbols import (
    designated_name,
    operator_of,
    word,
)
from swank_bridge.source.symbols import designator as designator
from swank_bridge.source.symbols import read_symbol as read_symbol
from swank_bridge.source.symbols import split_prefixes as split_prefixes
from swank_bridge.source.tokens import COMMENTS, COMMON_LISP, Kind
from swank_bridge.source.tree import Node, parse
from swank_bridge.source.walker.definitions import DefinitionWalker
from swank_bridge.source.walker.steps import Scope, Step

# How each operator's arguments are walked. The last word stands for all the rest.
_SHAPES = {
    "defun defmacro define-compiler-macro define-setf-expander deftype": "name parameters form",
    "defgeneric": "name parameters form",
    "define-modify-macro": "name parameters function",
    "defvar defparameter defconstant define-symbol-macro": "name form",
    "defclass define-condition": "name type slots class_option",
    "defstruct": "structure structure_slot",
    "lambda :destructure": "parameters form",
    "quote": "data",
    "function trace untrace inline notinline": "function",
    "return-from": "exit form",
    "block": "block form",
    "declare declaim": "declaration",
    "the": "type form",
    "check-type": "form type form",
    "cond": "forms",
    "print-unreadable-object pprint-logical-block": "forms form",
    "case ccase ecase": "form case_clause",
    "typecase ctypecase etypecase": "form type_clause",
    "handler-case": "form handler_clause",
    "handler-bind": "handlers form",
    "restart-case": "form restart_clause",
    "let prog do symbol-macrolet when-let if-let": "bindings forms_after_do form",
    "let* prog* do* when-let*": "serial_bindings forms_after_do form",
    "flet macrolet": "functions form",
    "labels": "recursive_functions form",
    "dolist dotimes do-symbols do-external-symbols do-all-symbols": "binding form",
    "with-open-file with-open-stream with-input-from-string with-output-to-string": "binding form",
    "slot-value slot-boundp slot-makunbound slot-exists-p": "form slot_name",
}
_SHAPE_OF = {name: shape.split() for names, shape in _SHAPES.items() for name in names.split()}
_BINDS_AFTER_A_FORM = {
    "multiple-value-bind": "parameters",
    "destructuring-bind": "parameters",
    "with-slots": "slot_bindings",
    "with-accessors": "accessor_bindings",
}
_MAY_BIND = re.compile(r"(with|do)-.*|.*(-let\*?|-bind)|once-only")


def mentions_of(name: str, text: str) -> list[Mention]:
    """Return each place where a balanced text has `name`, which is as the reader makes it."""
    walker = _Code(name, text)
    for walker.top in parse(text, COMMON_LISP):
        walker.note_package(walker.top)
        walker.visit(walker.top, Scope(), walker.form)
    found = [*walker.found.values(), *_in_text(name, text, walker.found)]
    return sorted(found, key=lambda one: one.start)


def _in_text(name: str, text: str, known: Iterable[int]) -> Iterator[Mention]:
    """Yield the name in strings and comments, and beside a bracket that may be a reader macro."""
    known = set(known)
    hits = [hit for hit in as_word(name).finditer(text) if hit.start() not in known]
    tokens = list(lex(text, COMMON_LISP)) if hits else []
    for hit in hits:
        kind, start, end = tokens[bisect.bisect(tokens, hit.start(), key=lambda one: one[1]) - 1]
        if kind in COMMENTS:
            yield Mention(*hit.span(), Role.COMMENT)
        elif kind is Kind.STRING and text[start] == '"' and text[start - 2 : start] != "#?":
            is_whole = text[start + 1 : end - 1] == name
            is_called = re.fullmatch(r"[/:]/", text[hit.start() - 1] + text[hit.end()])  # By ~/f/.
            yield Mention(*hit.span(), Role.NAME if is_whole or is_called else Role.DOCSTRING)
        elif kind is Kind.STRING or re.search(r"[][{}]|^[@$]", text[start:end]):
            yield Mention(*hit.span(), Role.FOREIGN)


class _Code(DefinitionWalker):
    def form(self, node: Node, scope: Scope) -> None:
        if not node.items:
            self._note(node, scope, Role.VARIABLE, scope.variables)
            return
        head, *rest = node.items
        operator = word(head)
        if not self._note(head, scope, Role.CALL, scope.functions):
            self.visit(head, scope, self.form)
        scope = replace(scope, operator=operator)
        if shape := _SHAPE_OF.get(operator):
            self._all(rest, scope, *(getattr(self, step) for step in shape))
        elif operator in _BINDS_AFTER_A_FORM:
            self._all(rest[1:2], scope, self.form)
            step = getattr(self, _BINDS_AFTER_A_FORM[operator])
            self._all(rest[:1] + rest[2:], scope, step, self.form)
        elif operator in ("defmethod", ":method"):
            self._method(rest, scope)
        elif operator in ("defpackage", "define-package") and rest:
            self._package_clauses(designated_name(rest[0]), rest[1:])
        elif operator in ("loop", "iter", "iterate"):
            self._loop(rest, scope)
        else:
            self._unknown(rest, scope)

    def _unknown(self, rest: list[Node], scope: Scope) -> None:
        operator = scope.operator
        if is_definer(operator) and not (scope.in_function or scope.variables):
            self._all(rest, scope, self.name, self.form)
        elif "lambda" in operator and any(item.is_list for item in rest[:2]):
            self._all(rest, scope, *[self.data][: not rest[0].is_list], self.parameters, self.form)
        elif _MAY_BIND.fullmatch(operator) and rest and rest[0].is_list:
            is_read = not scope.variables and self._reads(rest[1:])
            head = (
                self.guessed_bindings if is_read else self.forms if scope.variables else self.form
            )
            self._all(rest, scope, head, self.form)
        else:
            self._all(rest, scope, self.form)
        if operator == "symbol-call" and rest[1:] and rest[1].text[0] in "'#:\"":
            self._note_designator(rest[1], Role.LOOKUP, designated_name(rest[0]))

    def _reads(self, body: list[Node]) -> bool:
        """Whether the name stands in `body` as a variable does."""
        trial = copy.copy(self)
        trial.found = {}
        trial._all(body, Scope(operator="progn"), trial._any_argument)
        return bool(trial.found)

    def _any_argument(self, node: Node, scope: Scope) -> None:
        self._note(node, scope, Role.VARIABLE)
        self._all(node.items[bool(operator_of(node)) :], scope, self._any_argument)

    def forms_after_do(self, node: Node, scope: Scope) -> None:
        (self.forms if scope.operator in ("do", "do*") else self.form)(node, scope)

    def declaration(self, node: Node, scope: Scope) -> None:
        steps: dict[str, tuple[Step, ...]] = {
            "type": (self.type, self.type, self.form),
            "ftype": (self.type, self.type, self.function),
            "inline": (self.function,),
            "notinline": (self.function,),
            "values": (self.type,),
        }
        self._all(node.items, scope, *steps.get(operator_of(node), (self.type, self.form)))

    def case_clause(self, node: Node, scope: Scope) -> None:
        self._all(node.items, scope, self.data, self.form)

    def type_clause(self, node: Node, scope: Scope) -> None:
        self._all(node.items, scope, self.type, self.form)

    def handlers(self, node: Node, scope: Scope) -> None:
        self._all(node.items, scope, self.type_clause)

    def handler_clause(self, node: Node, scope: Scope) -> None:
        self._all(node.items, scope, self.type, self.parameters, self.form)

    def restart_clause(self, node: Node, scope: Scope) -> None:
        self._all(node.items, scope, self.data, self.parameters, self.form)
