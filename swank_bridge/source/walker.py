"""Finding a name in Common Lisp code, with as much of its scope as the text shows.

The standard operators are known. Any other is taken to evaluate its arguments, unless its name
says that it defines or binds something. No macro is expanded, so no code runs.
"""

import bisect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from swank_bridge.source.foreign import lex
from swank_bridge.source.mentions import Mention, Role, as_word
from swank_bridge.source.names import is_definer
from swank_bridge.source.symbols import (
    designated_name,
    designator,
    operator_of,
    read_symbol,
    split_prefixes,
    word,
)
from swank_bridge.source.tokens import COMMENTS, COMMON_LISP, Kind
from swank_bridge.source.tree import Node, parse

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
_INTERNS = re.compile(r".*(symbol|intern|string).*")
_LOOP_BINDS = {"for", "as", "with", "and", "into", "generate"}
_LOOP_WORDS = re.compile(
    r"(append|collect|count|nconc|sum|do)(ing)?|m(ax|in)imiz(e|ing)|(up|down)?(from|to)|named|with"
    r"|for|as|and|into|in|on|across|being|each|the|of|using|by|then|below|above|repeat|while|until"
    r"|always|never|thereis|if|when|unless|else|end|it|return|initially|finally|of-type"
    r"|(hash-(key|value)|(present-|external-)?symbol)s?"
)


@dataclass(frozen=True)
class _Scope:
    variables: tuple[Mention, ...] = ()
    functions: tuple[Mention, ...] = ()
    blocks: tuple[Mention, ...] = ()
    outer: "_Scope | None" = None  # In a backquote: the scope of what its commas evaluate.
    operator: str = ""
    in_function: bool = False


# Walks a form whose prefixes are dealt with. One that binds returns the scope for what follows.
_Step: TypeAlias = Callable[[Node, _Scope], _Scope | None]


def mentions_of(name: str, text: str) -> list[Mention]:
    """Return each place where a balanced text has `name`, which is as the reader makes it."""
    walker = _Walker(name, text)
    for walker.top in parse(text, COMMON_LISP):
        walker.note_package(walker.top)
        walker.visit(walker.top, _Scope(), walker.form)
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


class _Walker:
    def __init__(self, name: str, text: str) -> None:
        self.found: dict[int, Mention] = {}
        self.top: Node | None = None
        self._name, self._text = name, text
        self._package: str | None = None
        self._hits = [hit.start() for hit in re.finditer(re.escape(name), text, re.IGNORECASE)]

    def note_package(self, node: Node) -> None:
        operator = operator_of(node)
        if operator == "in-package" and node.items[1:]:
            self._package = designated_name(node.items[1]) or ""
        elif operator in ("progn", "eval-when"):
            for inner in node.items[1:]:
                self.note_package(inner)

    def visit(self, node: Node, scope: _Scope, step: _Step) -> _Scope:
        """Walk `node` by `step`, unless a prefix says otherwise. Return the scope after it."""
        at = bisect.bisect_left(self._hits, node.body)
        if at == len(self._hits) or self._hits[at] >= node.end:
            return scope
        prefixes, start = split_prefixes(node)
        if not prefixes:
            return step(node, scope) or scope
        inner = scope
        for prefix in map(str.lower, prefixes):
            if prefix == "'" and step == self.slot_name:
                step = self.slot
            elif prefix == "'" or re.fullmatch(r"#[0-9]*[acs]?", prefix):
                step = self.data
            elif prefix == "`":
                step, inner = self.form, _Scope(outer=inner)
            elif prefix[0] == ",":
                step, inner = self.form, inner.outer or inner
            elif prefix == "#." or (prefix == "#'" and step != self.data):
                step = self.form if prefix == "#." else self.function
        step(replace(node, body=start), inner)
        return scope

    def _all(self, nodes: list[Node], scope: _Scope, *steps: _Step) -> _Scope:
        for index, node in enumerate(nodes):
            scope = self.visit(node, scope, steps[min(index, len(steps) - 1)])
        return scope

    def _note(
        self, node: Node, scope: _Scope, role: Role, binders: tuple[Mention, ...] = ()
    ) -> Mention | None:
        spelling = None if node.items else read_symbol(node.text)
        if spelling is None or spelling.name != self._name:
            return None
        if not spelling.is_interned:
            if spelling.package == "" and not _INTERNS.fullmatch(scope.operator):
                return None
            role = Role.NAME
        start = node.body + spelling.offset
        self.found[start] = mention = Mention(
            start,
            node.end,
            role,
            package=spelling.package,
            marker=spelling.marker,
            current=self._package,
            top=self.top,
            operator=scope.operator,
            binders=binders,
            in_template=scope.outer is not None,
            token_start=node.body,
            variables=scope.variables,
        )
        return mention

    def _note_designator(self, node: Node, role: Role, package: str | None) -> None:
        if package and (found := designator(node)) and found[0] == self._name:
            self.found[found[1]] = Mention(*found[1:], role, package, "", self._package, self.top)

    def _throughout(self, node: Node, scope: _Scope, role: Role, step: _Step) -> None:
        self._note(node, scope, role)
        self._all(node.items, scope, step)

    # Code

    def form(self, node: Node, scope: _Scope) -> None:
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

    def _unknown(self, rest: list[Node], scope: _Scope) -> None:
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
        trial = _Walker.__new__(_Walker)
        trial.__dict__.update(self.__dict__, found={})
        trial._all(body, _Scope(operator="progn"), trial._any_argument)
        return bool(trial.found)

    def _any_argument(self, node: Node, scope: _Scope) -> None:
        self._note(node, scope, Role.VARIABLE)
        self._all(node.items[bool(operator_of(node)) :], scope, self._any_argument)

    def forms(self, node: Node, scope: _Scope) -> None:
        self._all(node.items or [node], scope, self.form)

    def forms_after_do(self, node: Node, scope: _Scope) -> None:
        (self.forms if scope.operator in ("do", "do*") else self.form)(node, scope)

    def function(self, node: Node, scope: _Scope) -> None:
        if node.items and operator_of(node) != "setf":
            self.form(node, scope)
        else:
            self._note((node.items or [node])[-1], scope, Role.FUNCTION, scope.functions)

    def exit(self, node: Node, scope: _Scope) -> None:
        self._note(node, scope, Role.CALL, scope.blocks)

    def data(self, node: Node, scope: _Scope) -> None:
        role = Role.EXPORT if scope.operator == "export" else Role.QUOTED
        self._throughout(node, scope, role, self.data)

    def type(self, node: Node, scope: _Scope) -> None:
        steps: dict[str, _Step] = {
            "eql": self.form,
            "member": self.data,
            "satisfies": self.function,
        }
        self._throughout(node, scope, Role.TYPE, steps.get(operator_of(node), self.type))

    def declaration(self, node: Node, scope: _Scope) -> None:
        steps: dict[str, tuple[_Step, ...]] = {
            "type": (self.type, self.type, self.form),
            "ftype": (self.type, self.type, self.function),
            "inline": (self.function,),
            "notinline": (self.function,),
            "values": (self.type,),
        }
        self._all(node.items, scope, *steps.get(operator_of(node), (self.type, self.form)))

    def case_clause(self, node: Node, scope: _Scope) -> None:
        self._all(node.items, scope, self.data, self.form)

    def type_clause(self, node: Node, scope: _Scope) -> None:
        self._all(node.items, scope, self.type, self.form)

    def handlers(self, node: Node, scope: _Scope) -> None:
        self._all(node.items, scope, self.type_clause)

    def handler_clause(self, node: Node, scope: _Scope) -> None:
        self._all(node.items, scope, self.type, self.parameters, self.form)

    def restart_clause(self, node: Node, scope: _Scope) -> None:
        self._all(node.items, scope, self.data, self.parameters, self.form)

    # Bindings

    def variable(self, node: Node, scope: _Scope, role: Role = Role.BINDING) -> _Scope:
        """Bind a variable, or all those of a tree."""
        if mention := self._note(node, scope, role):
            return replace(scope, variables=(*scope.variables, mention))
        return self._all(node.items, scope, self.variable)

    def key(self, node: Node, scope: _Scope) -> _Scope:
        return self.variable(node, scope, Role.KEY)

    def binding(self, node: Node, scope: _Scope) -> _Scope:
        first, *rest = node.items or [node]
        after = self.visit(first, scope, self.variable)
        self._all(rest, scope if len(rest) < 2 else after, self.form)
        self._all(rest[:1], scope, self.form)
        return after

    def serial_bindings(self, node: Node, scope: _Scope) -> _Scope:
        return self._all(_binding_list(node, scope), scope, self.binding)

    def bindings(self, node: Node, scope: _Scope) -> _Scope:
        items = _binding_list(node, scope)
        variables = [
            one for item in items for one in self.visit(item, scope, self.binding).variables
        ]
        after = replace(scope, variables=tuple(dict.fromkeys([*scope.variables, *variables])))
        for item in items:
            self._all(item.items[2:] if item.is_list else [], after, self.form)  # A step of do.
        return after

    def guessed_bindings(self, node: Node, scope: _Scope) -> _Scope:
        """Walk (a b), (a (f x)) or ((a (f x)) b), in a macro that seems to bind variables."""
        if node.items and node.items[0].is_list:
            return self._all(node.items, scope, self.binding)
        for item in node.items:
            is_bound = not item.items and (item is node.items[0] or not scope.variables)
            scope = self.visit(item, scope, self.variable if is_bound else self.form)
        return scope

    def parameters(self, node: Node, scope: _Scope, *, specialized: bool = False) -> _Scope:
        section = ""
        for item in node.items or [node]:
            name = self.key if section == "&key" else self.variable
            if word(item).startswith("&"):
                section = word(item)
            elif not (item.is_list and item.items):
                scope = self.visit(item, scope, name)
            elif section in ("&optional", "&key", "&aux"):
                self._all(item.items[1:2], scope, self.form)
                scope = self._all(item.items[:1] + item.items[2:], scope, name, self.variable)
            elif specialized:
                scope = self._all(item.items, scope, self.variable, self.type)
            else:
                scope = self.visit(item, scope, self.parameters)
        return replace(scope, in_function=True)

    def block(self, node: Node, scope: _Scope) -> _Scope | None:
        mention = self._note(node, scope, Role.WORD)
        return replace(scope, blocks=(*scope.blocks, mention)) if mention else None

    def functions(self, node: Node, scope: _Scope, *, recursive: bool = False) -> _Scope:
        named = {
            item: self._note(item.items[0], scope, Role.LOCAL_FUNCTION)
            for item in node.items
            if item.is_list and item.items
        }
        after = replace(scope, functions=(*scope.functions, *filter(None, named.values())))
        for item in node.items:
            inner = after if recursive else scope
            if item not in named:
                self.visit(item, scope, self.form)
                continue
            if own := named[item]:
                inner = replace(inner, blocks=(*inner.blocks, own))
            else:
                self.visit(item.items[0], after, self.function)
            self._all(item.items[1:], inner, self.parameters, self.form)
        return after

    def recursive_functions(self, node: Node, scope: _Scope) -> _Scope:
        return self.functions(node, scope, recursive=True)

    def slot_bindings(self, node: Node, scope: _Scope) -> _Scope:
        for item in node.items:
            if item.is_list:
                scope = self._all(item.items, scope, self.variable, self.slot)
            else:
                scope = self.visit(item, scope, partial(self.variable, role=Role.SLOT))
        return scope

    def accessor_bindings(self, node: Node, scope: _Scope) -> _Scope:
        for item in node.items:
            scope = self._all(item.items or [item], scope, self.variable, self.function)
        return scope

    def _loop(self, rest: list[Node], scope: _Scope) -> None:
        """Its variables are taken to be bound throughout. Iterate has each clause in a list."""
        is_loop = scope.operator == "loop"
        clauses = [rest] if is_loop else [clause.items for clause in rest]
        steps: dict[Node, _Step] = {}
        for before, item in (pair for clause in clauses for pair in pairwise(clause)):
            follows_and = word(before) == "and"
            if word(before) in _LOOP_BINDS and not (follows_and and _is_loop_word(item)):
                steps[item] = self.variable
            elif word(before) in ("of-type", "named"):
                steps[item] = self.type if word(before) == "of-type" else self.block
            elif word(before) == "using":
                steps[item] = lambda node, scope: self._all(node.items[1:], scope, self.variable)
        for item, step in steps.items():
            scope = self.visit(item, scope, step)
        bound = dict(self.found)
        for item in rest:
            if item in steps:
                continue
            if is_loop and _is_loop_word(item):
                self._note(item, scope, Role.WORD)
            else:
                self.visit(item, scope, self.form)
        self.found |= bound

    # Definitions

    def name(self, node: Node, scope: _Scope) -> None:
        if operator_of(node) == "setf":
            self._all(node.items[1:], scope, self.name)
        elif node.items:
            self._all(node.items, scope, self.name, self.form)
        else:
            self._note(node, scope, Role.DEFINITION)

    def _method(self, rest: list[Node], scope: _Scope) -> None:
        if scope.operator == "defmethod":
            self._all(rest[:1], scope, self.name)
            rest = rest[1:]
        at = next((at for at, item in enumerate(rest) if item.is_list), len(rest))
        self._all(rest[:at], scope, self.data)
        self._all(rest[at:], scope, partial(self.parameters, specialized=True), self.form)

    def slot(self, node: Node, scope: _Scope) -> None:
        self._note(node, scope, Role.SLOT)

    def slot_name(self, node: Node, scope: _Scope) -> None:
        self.form(node, scope)  # `visit` makes a slot of it if it is quoted.

    def slots(self, node: Node, scope: _Scope) -> None:
        self._all(node.items, scope, self._class_slot)

    def _class_slot(self, node: Node, scope: _Scope) -> None:
        self._all(node.items[:1] or [node], scope, self.slot)
        self._options(node.items[1:], scope)

    def _options(self, items: list[Node], scope: _Scope) -> None:
        steps: dict[str, _Step] = dict.fromkeys((":reader", ":writer", ":accessor"), self.name)
        steps |= {":type": self.type, ":initarg": self.data}
        for key, value in pairwise(items):
            self.visit(value, replace(scope, operator=word(key)), steps.get(word(key), self.form))

    def class_option(self, node: Node, scope: _Scope) -> None:
        steps: dict[str, _Step] = {":report": self.function, ":metaclass": self.type}
        self._all(node.items, scope, steps.get(operator_of(node), self.form))

    def structure(self, node: Node, scope: _Scope) -> None:
        self._all(node.items[:1] or [node], scope, self.name)
        for option in node.items[1:]:
            steps: tuple[_Step, ...] = (self.function,)
            if operator_of(option) == ":include":
                steps = (self.type, self.structure_slot)
            elif operator_of(option) in (":constructor", ":copier", ":predicate"):
                steps = (self.name, self.parameters)
            self._all(option.items[1:] if option.is_list else [option], scope, *steps)

    def structure_slot(self, node: Node, scope: _Scope) -> None:
        self._all(node.items[:2] or [node], scope, self.slot, self.form)
        self._options(node.items[2:], scope)

    def _package_clauses(self, package: str | None, clauses: list[Node]) -> None:
        for clause in clauses:
            kind, names, source = operator_of(clause), clause.items[1:], package
            if kind.endswith("import-from") and names:
                source, names = designated_name(names[0]), names[1:]
            elif kind not in (":export", ":shadow", ":intern"):
                continue
            for name in names:
                self._note_designator(
                    name, Role.EXPORT if kind == ":export" else Role.IMPORT, source
                )
                if name.items:
                    self.visit(name, _Scope(), self.data)


def _is_loop_word(node: Node) -> bool:
    return bool(_LOOP_WORDS.fullmatch(word(node)))


def _binding_list(node: Node, scope: _Scope) -> list[Node]:
    """Alexandria's when-let and if-let also take one binding that is in no list."""
    is_single = scope.operator.startswith(("when-", "if-")) and operator_of(node)
    return [node] if is_single else node.items
