"""Constants take the type of what they stand beside: a class's name is its id, and 1 is 1.0."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dscli.expressions.inference import ORIGIN, options_of, result_type
from dscli.expressions.tree import Node
from dscli.runtime.errors import TypeConflictError, suggestion
from dscli.schema.features import class_names
from dscli.schema.types import Type

_EQUALITIES = ("==", "!=", "in", "not in")


def with_fitted_constants(node: Node) -> Node:
    """Given a node whose operands are bound."""
    first, *rest = node.operands or (node,)
    if node.operation == "chain":
        return _chain(node)
    if node.action in ("count", "index") and node.operation == "call":
        subject, wanted = _compared(first, rest[0], node)
        return replace(node, operands=(subject, wanted, *rest[1:]))
    if node.action in ("get", "look up"):
        node = replace(node, operands=(*_compared(first, rest[0], node), *rest[1:]))
    options = [each for each in options_of(node) if each is not node]
    if names := next(filter(None, (class_names(each.type) for each in options)), None):
        return _with_options(node, lambda value: names.index(value) if value in names else value)
    if any(type(each.value) is float for each in options):
        return _with_options(node, _as_float)
    return node


def _chain(node: Node) -> Node:
    sides = [node.operands[0], *(link.operands[0] for link in node.operands[1:])]
    for at, link in enumerate(node.operands[1:]):
        if link.operation in _EQUALITIES:
            sides[at : at + 2] = _compared(sides[at], sides[at + 1], node)
    pairs = zip(node.operands[1:], sides[1:], strict=True)
    links = (replace(link, operands=(side,)) for link, side in pairs)
    return replace(node, operands=(sides[0], *links))


def _compared(a: Node, b: Node, whole: Node) -> tuple[Node, Node]:
    ours, theirs = class_names(a.type.element), class_names(b.type.element)
    if ours and theirs and ours != theirs:
        raise TypeConflictError(
            f"in `{whole.source}`: `{a.source}` and `{b.source}` have different classes, so their "
            "ids differ in meaning; int() gives an id"
        )
    return (
        _with_ids(a, theirs, b.type, whole) if theirs else a,
        _with_ids(b, ours, a.type, whole) if ours else b,
    )


def _with_ids(node: Node, names: Sequence[str], label: Type, whole: Node) -> Node:
    def id_of(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(id_of, value))
        if isinstance(value, str) and value not in names:
            cause = f"in `{whole.source}`: there is no class '{value}'{suggestion(value, names)}"
            raise TypeConflictError(cause, field=label.hint(ORIGIN))
        return names.index(value) if isinstance(value, str) else value

    if node.operation == "constant":
        return replace(node, value=id_of(node.value))
    if node.operation != "list" and node.action != "dict":
        return node
    operands, keys = list(node.operands), slice(None, None, 1 + (node.action == "dict"))
    operands[keys] = [_with_ids(each, names, label, whole) for each in operands[keys]]
    return replace(node, operands=tuple(operands))


def _as_float(value: Any) -> Any:
    return float(value) if type(value) is int and abs(value) <= 2**53 else value


def _with_options(choice: Node, change: Callable[[Any], Any]) -> Node:
    """Changes the constants of which it gives one."""
    options = {id(each) for each in options_of(choice) if each.operation == "constant"}

    def changed(node: Node) -> Node:
        if id(node) in options:
            node = replace(node, value=change(node.value))
            return replace(node, type=result_type(node))
        return replace(node, operands=tuple(map(changed, node.operands)))

    return changed(choice)
