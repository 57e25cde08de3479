"""The steps for what binds variables, functions and blocks."""

import re
from dataclasses import replace
from functools import partial
from itertools import pairwise

from swank_bridge.source.mentions import Role
from swank_bridge.source.symbols import (
    operator_of,
    word,
)
from swank_bridge.source.tree import Node
from swank_bridge.source.walker.steps import Scope, Step, Walker

_LOOP_BINDS = {"for", "as", "with", "and", "into", "generate"}
_LOOP_WORDS = re.compile(
    r"(append|collect|count|nconc|sum|do)(ing)?|m(ax|in)imiz(e|ing)|(up|down)?(from|to)|named|with"
    r"|for|as|and|into|in|on|across|being|each|the|of|using|by|then|below|above|repeat|while|until"
    r"|always|never|thereis|if|when|unless|else|end|it|return|initially|finally|of-type"
    r"|(hash-(key|value)|(present-|external-)?symbol)s?"
)


class BindingWalker(Walker):
    def variable(self, node: Node, scope: Scope, role: Role = Role.BINDING) -> Scope:
        """Bind a variable, or all those of a tree."""
        if mention := self._note(node, scope, role):
            return replace(scope, variables=(*scope.variables, mention))
        return self._all(node.items, scope, self.variable)

    def key(self, node: Node, scope: Scope) -> Scope:
        return self.variable(node, scope, Role.KEY)

    def binding(self, node: Node, scope: Scope) -> Scope:
        first, *rest = node.items or [node]
        after = self.visit(first, scope, self.variable)
        self._all(rest, scope if len(rest) < 2 else after, self.form)
        self._all(rest[:1], scope, self.form)
        return after

    def serial_bindings(self, node: Node, scope: Scope) -> Scope:
        return self._all(_binding_list(node, scope), scope, self.binding)

    def bindings(self, node: Node, scope: Scope) -> Scope:
        items = _binding_list(node, scope)
        variables = [
            one for item in items for one in self.visit(item, scope, self.binding).variables
        ]
        after = replace(scope, variables=tuple(dict.fromkeys([*scope.variables, *variables])))
        for item in items:
            self._all(item.items[2:] if item.is_list else [], after, self.form)  # A step of do.
        return after

    def guessed_bindings(self, node: Node, scope: Scope) -> Scope:
        """Walk (a b), (a (f x)) or ((a (f x)) b), in a macro that seems to bind variables."""
        if node.items and node.items[0].is_list:
            return self._all(node.items, scope, self.binding)
        for item in node.items:
            is_bound = not item.items and (item is node.items[0] or not scope.variables)
            scope = self.visit(item, scope, self.variable if is_bound else self.form)
        return scope

    def parameters(self, node: Node, scope: Scope, *, specialized: bool = False) -> Scope:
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

    def block(self, node: Node, scope: Scope) -> Scope | None:
        mention = self._note(node, scope, Role.WORD)
        return replace(scope, blocks=(*scope.blocks, mention)) if mention else None

    def functions(self, node: Node, scope: Scope, *, recursive: bool = False) -> Scope:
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

    def recursive_functions(self, node: Node, scope: Scope) -> Scope:
        return self.functions(node, scope, recursive=True)

    def slot_bindings(self, node: Node, scope: Scope) -> Scope:
        for item in node.items:
            if item.is_list:
                scope = self._all(item.items, scope, self.variable, self.slot)
            else:
                scope = self.visit(item, scope, partial(self.variable, role=Role.SLOT))
        return scope

    def accessor_bindings(self, node: Node, scope: Scope) -> Scope:
        for item in node.items:
            scope = self._all(item.items or [item], scope, self.variable, self.function)
        return scope

    def _loop(self, rest: list[Node], scope: Scope) -> None:
        """Its variables are taken to be bound throughout. Iterate has each clause in a list."""
        is_loop = scope.operator == "loop"
        clauses = [rest] if is_loop else [clause.items for clause in rest]
        steps: dict[Node, Step] = {}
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


def _is_loop_word(node: Node) -> bool:
    return bool(_LOOP_WORDS.fullmatch(word(node)))


def _binding_list(node: Node, scope: Scope) -> list[Node]:
    """Alexandria's when-let and if-let also take one binding that is in no list."""
    is_single = scope.operator.startswith(("when-", "if-")) and operator_of(node)
    return [node] if is_single else node.items
