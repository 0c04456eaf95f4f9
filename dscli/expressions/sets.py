"""No record holds a set, so the syntax tells which values are. The kernel sees sorted lists."""

from dataclasses import replace
from itertools import pairwise

from dscli.expressions.tree import Node
from dscli.runtime.errors import UsageError

OPERATORS = ("set &", "set |", "set -", "set ^")
_ZERO = Node("constant", "0", value=0)


def is_set(node: Node) -> bool:
    if node.operation in ("if", "and", "or"):
        return any(map(is_set, node.operands[node.operation == "if" :]))
    return node.action == "set" or node.action in OPERATORS


def with_sets(node: Node) -> Node:
    """Gives an operator or a comparison the meaning that it has for sets, if it has some."""
    if node.operation == "chain":
        return _chain(node)
    takes_lists = node.action in ("index", "slice", "count", "+", "*")
    is_operator = f"set {node.operation}" in OPERATORS
    if not any(map(is_set, node.operands if is_operator or takes_lists else ())):
        return node
    if takes_lists:
        raise UsageError(f"`{node.source}` is not allowed for a set; sorted() makes a list of one")
    return _of_two_sets(f"set {node.operation}", node.source, *node.operands)


def _of_two_sets(function: str, source: str, left: Node, right: Node) -> Node:
    for side in (left, right):
        if not is_set(side):
            raise UsageError(f"`{source}` needs two sets; write set({side.source})")
    return Node("call", source, (_as_set(left), _as_set(right)), function)


def _as_set(node: Node) -> Node:
    """A choice may give a list after all, as in `set(a) or b`."""
    return node if node.operation == "call" else Node("call", node.source, (node,), "set")


def _chain(node: Node) -> Node:
    first, *links = node.operands
    sides = [first, *(link.operands[0] for link in links)]
    parts, has_sets = [], False
    for link, (left, right) in zip(links, pairwise(sides), strict=True):
        is_missing = right.operation == "constant" and right.value is None
        compares = link.operation not in ("in", "not in") and not is_missing
        if compares and (is_set(left) or is_set(right)):
            left, has_sets = _of_two_sets("compare sets", node.source, left, right), True
            link = replace(link, operands=(_ZERO,))
        parts.append(replace(node, operands=(left, link)))
    return Node("and", node.source, tuple(parts)) if has_sets else node
