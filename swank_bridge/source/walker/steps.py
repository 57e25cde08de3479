"""Going through a form by steps, past its prefixes, and noting each mention on the way."""

import bisect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from swank_bridge.source.mentions import Mention, Role
from swank_bridge.source.symbols import (
    designated_name,
    designator,
    operator_of,
    read_symbol,
    split_prefixes,
)
from swank_bridge.source.tree import Node

_INTERNS = re.compile(r".*(symbol|intern|string).*")


@dataclass(frozen=True)
class Scope:
    variables: tuple[Mention, ...] = ()
    functions: tuple[Mention, ...] = ()
    blocks: tuple[Mention, ...] = ()
    outer: "Scope | None" = None  # In a backquote: the scope of what its commas evaluate.
    operator: str = ""
    in_function: bool = False


# Walks a form whose prefixes are dealt with. One that binds returns the scope for what follows.
Step: TypeAlias = Callable[[Node, Scope], Scope | None]


class Walker(ABC):
    """Each public method is a step, which walks one kind of form or one part of a form."""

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

    def visit(self, node: Node, scope: Scope, step: Step) -> Scope:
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
                step, inner = self.form, Scope(outer=inner)
            elif prefix[0] == ",":
                step, inner = self.form, inner.outer or inner
            elif prefix == "#." or (prefix == "#'" and step != self.data):
                step = self.form if prefix == "#." else self.function
        step(replace(node, body=start), inner)
        return scope

    def _all(self, nodes: list[Node], scope: Scope, *steps: Step) -> Scope:
        for index, node in enumerate(nodes):
            scope = self.visit(node, scope, steps[min(index, len(steps) - 1)])
        return scope

    def _note(
        self, node: Node, scope: Scope, role: Role, binders: tuple[Mention, ...] = ()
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

    def _throughout(self, node: Node, scope: Scope, role: Role, step: Step) -> None:
        self._note(node, scope, role)
        self._all(node.items, scope, step)

    @abstractmethod
    def form(self, node: Node, scope: Scope) -> None: ...

    def forms(self, node: Node, scope: Scope) -> None:
        self._all(node.items or [node], scope, self.form)

    def function(self, node: Node, scope: Scope) -> None:
        if node.items and operator_of(node) != "setf":
            self.form(node, scope)
        else:
            self._note((node.items or [node])[-1], scope, Role.FUNCTION, scope.functions)

    def exit(self, node: Node, scope: Scope) -> None:
        self._note(node, scope, Role.CALL, scope.blocks)

    def data(self, node: Node, scope: Scope) -> None:
        role = Role.EXPORT if scope.operator == "export" else Role.QUOTED
        self._throughout(node, scope, role, self.data)

    def type(self, node: Node, scope: Scope) -> None:
        steps: dict[str, Step] = {
            "eql": self.form,
            "member": self.data,
            "satisfies": self.function,
        }
        self._throughout(node, scope, Role.TYPE, steps.get(operator_of(node), self.type))

    def slot(self, node: Node, scope: Scope) -> None:
        self._note(node, scope, Role.SLOT)

    def slot_name(self, node: Node, scope: Scope) -> None:
        self.form(node, scope)  # `visit` makes a slot of it if it is quoted.
