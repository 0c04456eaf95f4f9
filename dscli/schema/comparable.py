"""Makes the times and decimals of two inputs equal where their values are, for keys.

Two times of different types become ISO 8601, which no unit overflows. Text or a number beside a
time or a decimal is read as one, and stays as it is if it is none.
"""

from collections.abc import Sequence

from dscli import kernel
from dscli.kernel import IDENTITY, Converter, LeafRule
from dscli.schema.conversions import Step, kernel_type, leaf_at, logical_leaves
from dscli.schema.logical import NULL, Logical, common_logical
from dscli.schema.paths import lies_under
from dscli.schema.types import Type
from dscli.schema.unify import different_meanings

PathPair = tuple[str, str]
"""A field of the left input, and the one of the right that it is compared with."""


def comparable(
    schemas: Sequence[Type], pairs: Sequence[PathPair] = (), names: Sequence[str] = ()
) -> tuple[Converter, Converter]:
    """For the values of each side. Without `pairs`, all fields meet those of their own name.

    Given the inputs' `names`, types whose values can never be equal are an error.
    """
    rules: tuple[list[LeafRule], list[LeafRule]] = ([], [])
    for paths in _logical_pairs(schemas, pairs):
        leaves = list(map(leaf_at, schemas, paths))
        left, right = (None if leaf.logical == NULL else leaf.logical for leaf in leaves)
        if names and left and right and _meaning(left) != _meaning(right):
            raise different_meanings(leaves[0], leaves[1], names, paths[0])
        steps = _step(left, right), _step(right, left)
        for side, path, step in zip(rules, paths, steps, strict=True):
            if step:
                source, target = kernel_type(step.source), kernel_type(step.target)
                side.append(LeafRule(path, [], path, step.action, source, target))
    first, second = (kernel.convert_leaves(LeafRule("", own)) if own else IDENTITY for own in rules)
    return first, second


def _logical_pairs(schemas: Sequence[Type], pairs: Sequence[PathPair]) -> list[PathPair]:
    found = []
    for side, schema in enumerate(schemas):
        for path, _ in logical_leaves(schema):
            found += [] if pairs else [(path, path)]
            for pair in pairs:
                if path == pair[side] or lies_under(path, pair[side]):
                    below = path.removeprefix(pair[side])
                    found.append((pair[0] + below, pair[1] + below))
    return list(dict.fromkeys(found))


def _meaning(logical: Logical) -> object:
    if logical.name in ("timestamp", "date"):
        return bool(logical.zone)
    return logical.name, logical.tick.months


def _step(own: Logical | None, other: Logical | None) -> Step | None:
    if not other or own == other:
        return None
    if not own:
        return Step("match", None, other)
    if not own.is_time:
        return Step("match", own, common_logical(own, other) or own)
    is_midnight = (own.name, other.name) == ("date", "timestamp")
    return Step("print", own._replace(name="timestamp") if is_midnight else own)
