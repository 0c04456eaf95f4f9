"""Makes the times, decimals and classes of two inputs equal where their meanings are, for keys.

Two times of different types become ISO 8601, which no unit overflows. Text or a number beside a
time or a decimal is read as one, as is a name beside a class, and stays as it is if it is none.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dscli import kernel
from dscli.kernel import IDENTITY, Converter, LeafRule
from dscli.schema.conversions import Step, kernel_type, leaf_at, logical_leaves
from dscli.schema.features import class_names
from dscli.schema.logical import NULL, Logical, common_logical
from dscli.schema.paths import leaves, lies_under
from dscli.schema.types import NUMERIC, Type
from dscli.schema.unify import different_meanings

PathPair = tuple[str, str]
"""A field of the left input, and the one of the right that it is compared with."""


class Comparable(NamedTuple):
    converters: tuple[Converter, Converter]
    """For the values of each side."""
    meanings: dict[str, str]
    """Of the fields that they convert, by their left paths: a time or a decimal; a class, which
    only one side declares; or classes, whose ids differ between the sides."""


def comparable(
    schemas: Sequence[Type], pairs: Sequence[PathPair] = (), names: Sequence[str] = ()
) -> Comparable:
    """Without `pairs`, all fields meet those of their own name.

    Given the inputs' `names`, types whose values can never be equal are an error.
    """
    rules: tuple[list[LeafRule], list[LeafRule]] = ([], [])
    meanings = {}
    for paths in _pairs_with(lambda schema: dict(logical_leaves(schema)), schemas, pairs):
        both = list(map(leaf_at, schemas, paths))
        left, right = (None if leaf.logical == NULL else leaf.logical for leaf in both)
        if names and left and right and _meaning(left) != _meaning(right):
            raise different_meanings(both[0], both[1], names, paths[0])
        meanings[paths[0]] = "time" if any(leaf.is_time for leaf in both) else "decimal"
        steps = _step(left, right), _step(right, left)
        for side, path, step in zip(rules, paths, steps, strict=True):
            if step:
                source, target = kernel_type(step.source), kernel_type(step.target)
                side.append(LeafRule(path, [], path, step.action, source, target))
    sides = [kernel.convert_leaves(LeafRule("", own)) if own else IDENTITY for own in rules]
    for paths in _pairs_with(_class_paths, schemas, pairs):
        both = list(map(leaf_at, schemas, paths))
        classes = [list(map(str, class_names(leaf) or ())) for leaf in both]
        for at, (own, other) in enumerate((classes, classes[::-1])):
            if own and other and own != other:
                sides[at] = sides[at].then(kernel.ids_as_names(paths[at], own))
                meanings[paths[0]] = "classes"
            elif other and not own and both[at].kind not in NUMERIC:
                sides[at] = sides[at].then(kernel.names_as_ids(paths[at], other))
                meanings[paths[0]] = "class"
    return Comparable((sides[0], sides[1]), meanings)


def _class_paths(schema: Type) -> list[str]:
    return [path for path, leaf in leaves(schema) if class_names(leaf.element)]


def _pairs_with(
    paths_in: Callable[[Type], Iterable[str]], schemas: Sequence[Type], pairs: Sequence[PathPair]
) -> list[PathPair]:
    """The leaves that are compared, of which `paths_in` finds at least one."""
    found = []
    for side, schema in enumerate(schemas):
        for path in paths_in(schema):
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
