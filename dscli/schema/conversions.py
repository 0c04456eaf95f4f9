"""Converts the values of logical types, as a schema directs. `logical.py` says how they are stored.

Each function gives a converter from values to values, which is IDENTITY if there is nothing to do.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from dscli import kernel
from dscli.kernel import IDENTITY, Converter, LeafRule, LogicalType
from dscli.schema.logical import NULL, Logical, stored_logical
from dscli.schema.paths import join_path, leaves, lies_under, type_at
from dscli.schema.types import BARE_NAME, LOOSE, LOOSE_DTYPE, NARROWED, NUMERIC, TEXT, Type


class Step(NamedTuple):
    """`kernel/value/logical.hpp` explains the actions."""

    action: Literal["print", "convert", "match", "number", "order", "to_nat", "from_nat", "null"]
    source: Logical | None = None
    target: Logical | None = None


def kernel_type(logical: Logical | None) -> LogicalType | None:
    if logical is None or logical == NULL:
        return None
    zone = "utc" if logical.is_utc else "other" if logical.zone else "none"
    return LogicalType(
        logical.name, str(logical), *logical.tick, zone, logical.precision, logical.scale
    )


def at_leaves(schema: Type, step_for: Callable[[str, Type], Step | None]) -> Converter:
    """Applies to each leaf the step that `step_for` gives for its path and type."""

    def rule(node: Type, name: str, path: str) -> LeafRule | None:
        node, rank = node.element, len(node.lists)
        if node.kind == "struct":
            rules = (rule(child, key, join_path(path, key)) for key, child in node.children)
            children = list(filter(None, rules))
            return LeafRule(name, children) if children else None
        path = path or BARE_NAME
        if step := step_for(path, node):
            source, target = kernel_type(step.source), kernel_type(step.target)
            return LeafRule(name, [], path, step.action, source, target, rank)
        return None

    root = rule(schema, "", "")
    return kernel.convert_leaves(root) if root else IDENTITY


def logical_leaves(schema: Type, path: str = "") -> Iterator[tuple[str, Logical]]:
    """The path and the type of every time and decimal."""
    element = schema.element
    for name, child in element.children:
        yield from logical_leaves(child, join_path(path, name))
    if element.logical and element.logical != NULL:
        yield path or BARE_NAME, element.logical


def leaf_at(schema: Type, path: str) -> Type:
    if schema.is_bare and schema.element.kind == "struct" and not lies_under(path, BARE_NAME):
        path = join_path(BARE_NAME, path)
    return (type_at(schema, path) or LOOSE).element


def as_iso_text(schema: Type) -> Converter:
    """Times become ISO 8601 text; `iso_text_type` is their type then. Decimals are text already."""
    show = at_leaves(schema, lambda _, leaf: Step("print", leaf.logical) if leaf.is_time else None)
    return from_nat(schema).then(show)  # values may have been conformed


def iso_text(leaf: Type, count: int) -> str:
    return str(kernel.to_python(as_iso_text(leaf)(kernel.from_python([count])))[0])


def iso_text_type(schema: Type) -> Type:
    def text(node: Type) -> Type:
        if node.is_time and node.kind == "loose":
            return LOOSE.with_hints(**{LOOSE_DTYPE: "string"})
        return Type("string", optional=True) if node.is_time else node

    return schema.map(text)


def converting(old: Type, new: Type) -> Converter:
    """From one type's units, scales and text to the other's, exactly. `conform` does the rest."""

    def step(path: str, leaf: Type) -> Step | None:
        before = leaf_at(old, path)
        source = None if before.logical == NULL else before.logical
        dtype = leaf.hint(LOOSE_DTYPE) or leaf.kind
        if before.hint(NARROWED) and dtype in ("float64", "float128", "complex128"):
            return Step("number")
        if source == leaf.logical or leaf.logical == NULL:
            return None
        if leaf.logical:
            return Step("convert", source, leaf.logical)
        if before.is_time:
            return Step("print", source) if dtype in TEXT else None
        return Step("number") if dtype in NUMERIC else None

    def nat(path: str, leaf: Type) -> Step | None:
        return Step("from_nat") if leaf.is_time and not leaf_at(old, path).is_time else None

    def into_json(path: str, leaf: Type) -> Step | None:
        is_json = any(path == whole or lies_under(path, whole) for whole in wholes)
        return Step("print", leaf.logical) if leaf.is_time and is_json else None

    if not any(node.logical or node.hint(NARROWED) for each in (old, new) for node in each.walk()):
        return IDENTITY
    wholes = [path for path, leaf in leaves(new) if leaf.element.kind == "json"]
    return at_leaves(old, into_json).then(at_leaves(new, nat)).then(at_leaves(new, step))


def in_value_order(schema: Type) -> Converter:
    """For keys: decimals become text that sorts as their values do."""

    def step(_: str, leaf: Type) -> Step | None:
        is_decimal = leaf.logical and leaf.logical.name == "decimal"
        return Step("order", leaf.logical) if is_decimal else None

    return at_leaves(schema, step)


def decimals_as_numbers(schema: Type, paths: Sequence[str] | None = None) -> Converter:
    """All of them, or those at `paths`."""

    def step(path: str, leaf: Type) -> Step | None:
        is_decimal = leaf.logical and leaf.logical.name == "decimal"
        return Step("number") if is_decimal and (paths is None or path in paths) else None

    return at_leaves(schema, step)


def from_nat(schema: Type) -> Converter:
    """For decoders: NaT becomes null."""

    def step(_: str, leaf: Type) -> Step | None:
        is_numpy = leaf.is_time and leaf.hint("numpy")
        return Step("from_nat") if leaf.stores_nat or is_numpy else None

    return at_leaves(schema, step)


def to_nat(schema: Type) -> Converter:
    return at_leaves(schema, lambda _, leaf: Step("to_nat") if leaf.stores_nat else None)


def with_stored_logical(text: str, field: Type) -> Type:
    """What a sidecar says of a field, unless that no longer has a dtype that can hold it."""
    if field.kind == "list":
        return field.with_item(with_stored_logical(text, field.item))
    with suppress(ValueError):
        return replace(field, logical=stored_logical(text, field.kind))
    return field


def without_null_type(schema: Type) -> Type:
    """For a stage that puts numbers where there was no value."""
    return schema.map(lambda node: replace(node, logical=None) if node.logical == NULL else node)


def as_laid_out(schema: Type) -> Type:
    """Without what may differ between the shards of a set: the null type, and Arrow's hints."""

    def plain(node: Type) -> Type:
        return node.with_hints(
            **{name: None for name, _ in node.hints if name.startswith("arrow_")}
        )

    return without_null_type(schema).map(plain)


def for_encoding(schema: Type) -> Converter:
    """Null becomes NaT where nothing else may be missing, and a leaf of no type stays empty."""

    def step(_: str, leaf: Type) -> Step | None:
        if leaf.logical == NULL:
            return Step("null")
        return Step("to_nat") if leaf.stores_nat else None

    return at_leaves(schema, step)
