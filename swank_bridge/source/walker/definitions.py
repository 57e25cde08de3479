"""The steps for methods, classes, structures and packages."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

from swank_bridge.source.mentions import Role
from swank_bridge.source.symbols import (
    designated_name,
    operator_of,
    word,
)
from swank_bridge.source.tree import Node
from swank_bridge.source.walker.bindings import BindingWalker
from swank_bridge.source.walker.steps import Scope, Step


class DefinitionWalker(BindingWalker):
    def name(self, node: Node, scope: Scope) -> None:
        if operator_of(node) == "setf":
            self._all(node.items[1:], scope, self.name)
        elif node.items:
            self._all(node.items, scope, self.name, self.form)
        else:
            self._note(node, scope, Role.DEFINITION)

    def _method(self, rest: list[Node], scope: Scope) -> None:
        if scope.operator == "defmethod":
            self._all(rest[:1], scope, self.name)
            rest = rest[1:]
        at = next((at for at, item in enumerate(rest) if item.is_list), len(rest))
        self._all(rest[:at], scope, self.data)
        self._all(rest[at:], scope, partial(self.parameters, specialized=True), self.form)

    def slots(self, node: Node, scope: Scope) -> None:
        self._all(node.items, scope, self._class_slot)

    def _class_slot(self, node: Node, scope: Scope) -> None:
        self._all(node.items[:1] or [node], scope, self.slot)
        self._options(node.items[1:], scope)

    def _options(self, items: list[Node], scope: Scope) -> None:
        steps: dict[str, Step] = dict.fromkeys((":reader", ":writer", ":accessor"), self.name)
        steps |= {":type": self.type, ":initarg": self.data}
        for key, value in pairwise(items):
            self.visit(value, replace(scope, operator=word(key)), steps.get(word(key), self.form))

    def class_option(self, node: Node, scope: Scope) -> None:
        steps: dict[str, Step] = {":report": self.function, ":metaclass": self.type}
        self._all(node.items, scope, steps.get(operator_of(node), self.form))

    def structure(self, node: Node, scope: Scope) -> None:
        self._all(node.items[:1] or [node], scope, self.name)
        for option in node.items[1:]:
            steps: tuple[Step, ...] = (self.function,)
            if operator_of(option) == ":include":
                steps = (self.type, self.structure_slot)
            elif operator_of(option) in (":constructor", ":copier", ":predicate"):
                steps = (self.name, self.parameters)
            self._all(option.items[1:] if option.is_list else [option], scope, *steps)

    def structure_slot(self, node: Node, scope: Scope) -> None:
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
                    self.visit(name, Scope(), self.data)
