"""How a type is laid out in an Example: TFDS's rules, extended to every type.

Sidecars store types, not placements, so for a stored type these rules must never change.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dscli.kernel import Node, example_keys
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, COMPLEX, NUMERIC, Type

_NOT_IN_A_FLOAT_LIST = ("float64", "float128", *COMPLEX)


class Dimension(NamedTuple):
    length: int
    even: bool
    is_sequence: bool
    """TFDS declared it a sequence, or it holds objects, whose leaves each get a list."""


class Placement(NamedTuple):
    encoding: str
    """"none" for the Example's own lists; "bytes" or "zlib" for raw arrays in a bytes list."""
    ragged_rank: int
    """How many leading dimensions are stored with row lengths: 0, or at least 2."""
    cell_rank: int
    """How many trailing dimensions lie inside each raw array."""
    with_shape: bool


def _last(flags: Sequence[bool]) -> int:
    return max((axis + 1 for axis, flag in enumerate(flags) if flag), default=0)


def _sequence_rank(dimensions: Sequence[Dimension]) -> int:
    return _last([size.is_sequence or (size.length < 0 and not size.even) for size in dimensions])


def _ambiguous_rank(dimensions: Sequence[Dimension]) -> int:
    """How many leading sizes must be stored, because the number of values cannot tell them."""
    varies = [size.length < 0 for size in dimensions]
    if any(varies) and any(size.length == 0 for size in dimensions):
        return len(dimensions)
    return _last(varies) if sum(varies) > 1 else 0


def leaf_placement(leaf: Type, dimensions: Sequence[Dimension]) -> Placement:
    """For a leaf inside all these lists, outermost first."""
    default = "bytes" if leaf.kind in _NOT_IN_A_FLOAT_LIST else "none"
    encoding = (leaf.hint("encoding") or default) if leaf.kind in NUMERIC else "none"
    fits_a_list = encoding == "none" and leaf.kind not in _NOT_IN_A_FLOAT_LIST[1:]
    if encoding not in ("bytes", "zlib") and not fits_a_list:
        raise DataError(f"{leaf.kind} cannot have the encoding '{encoding}'")
    outer, with_shape = len(dimensions), False
    if encoding != "none":
        objects = _last([size.is_sequence for size in dimensions])
        with_shape = leaf.hint("with_shape") is not None
        if (cell_rank := leaf.hint("cell_rank") or "").isdecimal():
            outer = max(objects, outer - int(cell_rank))
        else:
            outer = rank if (rank := _sequence_rank(dimensions)) > 1 else objects
        if not with_shape:
            outer += _ambiguous_rank(dimensions[outer:])
    stored = dimensions[:outer]
    ragged_rank = max(_sequence_rank(stored), _ambiguous_rank(stored))
    if ragged_rank > 1:
        ragged_rank = max(ragged_rank, _last([size.length < 0 for size in stored]))
    return Placement(
        encoding, ragged_rank if ragged_rank > 1 else 0, len(dimensions) - outer, with_shape
    )


def dimension_of(list_type: Type) -> Dimension:
    is_sequence = list_type.element.kind == "struct" or list_type.hint("tfds") is not None
    return Dimension(list_type.length, list_type.even, is_sequence)


def example_node(schema: Type) -> Node:
    def build(node: Type, name: str, path: str, above: tuple[Dimension, ...]) -> Node:
        if node.kind == "list":
            children = [build(node.item, "", path, (*above, dimension_of(node)))]
        else:
            children = [
                build(child, key, join_path(path, key), above) for key, child in node.children
            ]
        if node.kind == "loose":
            raise DataError("an Example's layout cannot have a loose part", field=path)
        is_leaf = node.kind not in ("list", "struct")
        placement = leaf_placement(node, above) if is_leaf else Placement("none", 0, 0, False)
        if placement.cell_rank > 64:
            raise TypeConflictError("an array has at most 64 dimensions", field=path)
        return Node(
            node.kind,
            name=name,
            path=path,
            children=children,
            length=node.length,
            optional=node.optional,
            open=node.open,
            **placement._asdict(),
        )

    return build(schema, "", BARE_NAME if schema.is_bare else "", ())


def require_distinct_keys(node: Node) -> None:
    for key, times in Counter(example_keys(node)).items():
        if times > 1:
            cause = (
                "two fields would share this key of the Example; store one whole with "
                f"--cast {key.partition('/')[0]}=json"
            )
            raise TypeConflictError(cause, field=key)
