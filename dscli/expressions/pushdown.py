"""What an expression may give for records of which only the bounds of some fields are known."""

import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from dscli import kernel
from dscli.batch.pushdown import Bounds, Outcomes, Predicate
from dscli.expressions import Expression
from dscli.expressions.binding import Binder
from dscli.expressions.tree import Node
from dscli.kernel import Fault
from dscli.schema.nodes import conformer
from dscli.schema.types import INTEGERS, TEXT, Type

Test = Callable[[Mapping[str, Bounds]], Outcomes]
_KINDS = ("bool", *INTEGERS, "float32", "float64", *TEXT)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def predicate_of(expression: Expression, schema: Type) -> Predicate | None:
    """None if it may raise on any record. No test that follows it may then be pushed down."""
    fields = {
        path: field
        for path in expression.paths
        if (field := schema.fields.get(path)) and field.kind in _KINDS
        if field.is_time or not field.logical
    }
    first = expression.tree
    while first.operation in ("and", "or", "not"):
        first = first.operands[0]
    sides = _sides(first)[:2] if first.action in ("chain", "in range") else [first]
    is_simple = all(side.operation == "constant" or side.name in fields for side in sides)
    return _Predicate(expression, schema, fields) if fields and is_simple else None


class _Predicate:
    def __init__(self, expression: Expression, schema: Type, fields: Mapping[str, Type]) -> None:
        self.text, self.fields = expression.text, fields
        self._tree, self._schema = expression.tree, schema

    def outcomes(self, bounds: Mapping[str, Bounds]) -> Outcomes:
        return self._whole(bounds)

    @cached_property
    def _whole(self) -> Test:
        return self._test(Binder(self._schema, False).bound(self._tree))

    def _test(self, node: Node) -> Test:
        if node.operation in ("and", "or"):
            return partial(_in_turn, list(map(self._test, node.operands)), node.operation == "and")
        if node.operation == "not":
            return partial(_negated, self._test(node.operands[0]))
        if node.operation == "chain":
            links = zip(node.operands[1:], pairwise(_sides(node)), strict=True)
            return partial(_in_turn, [self._link(a, of.operation, b) for of, (a, b) in links], True)
        if node.action == "in range" and node.operands[0].type.kind in INTEGERS:
            subject, *ends = node.operands
            if len(ends) == 2 and all(type(end.value) is int for end in ends):
                tests = [self._link(ends[0], "<=", subject), self._link(subject, "<", ends[1])]
                return partial(_in_turn, tests, True)
        if node.type.kind == "bool":
            return self._link(node, "==", Node("constant", "True", value=True))
        return _unknown

    def _link(self, left: Node, link: str, right: Node) -> Test:
        if left.operation == "constant" and link in _MIRRORED:
            left, link, right = right, _MIRRORED[link], left
        field = left.operands[0] if left.operation == "lift" else left
        if (
            field.operation == "field"
            and field.name in self.fields
            and right.operation == "constant"
        ):
            with suppress(ValueError, Fault):
                if link in _ORDERS:
                    return partial(_ordered, field.name, _ORDERS[link], _beside(left, right.value))
                values = [right.value] if link in ("==", "!=") else right.value
                if isinstance(values, list):
                    items = {None if each is None else _beside(left, each) for each in values}
                    test = partial(_among, field.name, items)
                    return test if link in ("==", "in") else partial(_negated, test)
        return _unknown


def _sides(node: Node) -> list[Node]:
    first, *rest = node.operands
    return [first, *(each.operands[0] if node.operation == "chain" else each for each in rest)]


def _beside(field: Node, value: Any) -> Any:
    """A constant that Python compares with the field's bounds as the kernel does with its values.

    It raises if there is none, as for kinds that the kernel refuses to compare.
    """
    leaf = field.type
    if isinstance(value, str) and leaf.kind in TEXT:
        return value.encode()
    if isinstance(value, str) and leaf.is_time:
        count = conformer(leaf, "cast", source=Type("string"))(kernel.from_python([value]))
        # A comparison is stricter about zones than a cast is.
        own = Node("lift", "", (Node("field", "", name="value"),), meanings=field.meanings)
        link = Node("==", "", (Node("constant", "", value=value),))
        if kernel.to_python(kernel.evaluator(Node("chain", "", (own, link)).term())(count))[0]:
            return kernel.to_python(count)[0]
    is_number = isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**64)
    if not is_number or leaf.kind in TEXT or (leaf.is_time and isinstance(value, bool)):
        raise ValueError(value)
    if leaf.kind == "float32":
        with suppress(OverflowError):
            return struct.unpack("<f", struct.pack("<f", float(value)))[0]
    return value


def _unknown(bounds: Mapping[str, Bounds]) -> Outcomes:
    return {True, False, None}


def _negated(test: Test, bounds: Mapping[str, Bounds]) -> Outcomes:
    return {None if each is None else not each for each in test(bounds)}


def _in_turn(tests: Sequence[Test], goes_on: bool, bounds: Mapping[str, Bounds]) -> Outcomes:
    found: Outcomes = {goes_on}
    for test in tests:
        if goes_on in found:
            found = found - {goes_on} | test(bounds)
    return found


def _ordered(
    name: str, holds: Callable[[Any, Any], bool], value: Any, bounds: Mapping[str, Bounds]
) -> Outcomes:
    return {holds(end, value) for end in ends} if (ends := bounds[name]) else {None}


def _among(name: str, items: set[Any], bounds: Mapping[str, Bounds]) -> Outcomes:
    low, high = bounds[name] or (None, None)
    if low == high:
        return {low in items}
    return {False, any(item is not None and low <= item <= high for item in items)}
