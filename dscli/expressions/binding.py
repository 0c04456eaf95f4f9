"""Fits a tree to the type of the records that it will meet."""

from dataclasses import replace

from dscli.expressions.constants import with_fitted_constants
from dscli.expressions.inference import ORIGIN, item_of, part_of, result_type, stored_type
from dscli.expressions.tree import Node
from dscli.kernel import Reading
from dscli.schema.conversions import logical_leaves
from dscli.schema.editing import type_of_field
from dscli.schema.logical import Logical
from dscli.schema.types import Type


class Binder:
    def __init__(self, schema: Type, may_hold_features: bool) -> None:
        self._schema = schema
        self._may_hold_features = may_hold_features
        self._variables: dict[int, Type] = {}
        self.readings: dict[str, Reading] = {}
        """By path, for the features that the first records must decide."""

    def bound(self, node: Node) -> Node:
        """The same tree with its types, and with times and decimals lifted."""
        if node.operation == "field":
            field = type_of_field(self._schema, node.name)
            node = replace(node, type=field.with_hints(origin=node.name))
            if meanings := _meanings(field):
                return Node("lift", node.source, (node,), type=node.type, meanings=meanings)
            return node
        if node.operation == "variable":
            return replace(node, type=self._variables[node.slot])
        if node.operation == "for":
            target, items, body = node.operands
            items = self.bound(items)
            self._assign(target, item_of(items.type))
            operands = [target, items, self.bound(body)]
        else:
            operands = [self.bound(operand) for operand in node.operands]
        is_call = node.operation == "call" and node.name in ("count", "index", "str")
        if is_call or node.operation in ("len", "in", "not in"):
            operands[0] = self._container(operands[0])
        node = with_fitted_constants(replace(node, operands=tuple(operands)))
        return replace(node, type=result_type(node))

    def stored(self, node: Node) -> Node:
        """A bound tree, made to give what a record can hold."""
        wanted, nodes = stored_type(node), list(node.walk())
        node = self._unwrapped(node)
        keys = (key for each in nodes if each.action == "dict" for key in each.operands[::2])
        if not all(isinstance(key.value, str) for key in keys):
            node = Node("call", node.source, (node,), "storable")
        if any(each.operation == "lift" for each in nodes):
            node = Node("lower", node.source, (node,), meanings=_meanings(wanted))
        return replace(node, type=wanted)

    def _assign(self, target: Node, value: Type) -> None:
        if target.operation == "variable":
            self._variables[target.slot] = value
        for at, part in enumerate(target.operands):
            self._assign(part, part_of(value, at))

    def _container(self, node: Node) -> Node:
        if node.operation in ("if", "and", "or"):
            tests = node.operation == "if"
            options = map(self._container, node.operands[tests:])
            return replace(node, operands=(*node.operands[:tests], *options))
        return self._read_as("container", node)

    def _unwrapped(self, node: Node, is_mixed: bool = False) -> Node:
        """Where a feature may stand beside plain values, as in `0 if c else label`, it is one."""
        operands = list(node.operands)
        match node.action:
            case "if":
                mixed = not any(_is_list(branch) for branch in operands[1:])
                operands[1:] = [self._unwrapped(branch, mixed) for branch in operands[1:]]
            case "get" | "look up" if operands[0].action == "dict":
                operands[0] = self._unwrapped(operands[0])
                operands[2:] = [self._unwrapped(default, True) for default in operands[2:]]
            case "dict":
                operands[1::2] = [self._unwrapped(value, True) for value in operands[1::2]]
            case "comprehension" | "generator" | "for" | "when":
                operands[-1] = self._unwrapped(operands[-1], True)
            case _ if is_mixed:
                return self._read_as("scalar", node)
        return replace(node, operands=tuple(operands))

    def _read_as(self, operation: str, node: Node) -> Node:
        path = node.type.hint(ORIGIN)
        if not (self._may_hold_features and path and node.type.kind == "loose"):
            return node
        reading = self.readings.setdefault(path, Reading())
        return Node(operation, node.source, (node,), path, type=node.type, reading=reading)


def _is_list(node: Node) -> bool:
    sliced = node.operation == "slice"
    return sliced or node.type.kind in ("list", "tuple") or isinstance(node.value, list)


def _meanings(node: Type) -> tuple[tuple[str, Logical], ...]:
    if node.element.children:
        return tuple(logical_leaves(node))
    return tuple(("", logical) for _, logical in logical_leaves(node))
