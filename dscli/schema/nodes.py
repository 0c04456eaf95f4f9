"""Hands types to the kernel."""

from dataclasses import replace

from dscli import kernel
from dscli.kernel import Converter, Fit, Node
from dscli.schema.conversions import converting, for_encoding
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, COMPLEX, LOOSE_DTYPE, Type

ROUNDED = "rounded"
"""A hint on a float leaf: wider floats may be rounded to it, whatever the fit."""


def plain_node(
    schema: Type, fit: Fit = "exact", *, json_as_text: bool = False, path: str = BARE_NAME
) -> Node:
    """`path` names a bare value in messages."""

    def build(node: Type, name: str, path: str) -> Node:
        children = [
            build(child, key, join_path(path, key) if node.kind == "struct" else path)
            for key, child in node.children
        ]
        dtype = node.hint(LOOSE_DTYPE) if node.kind == "loose" else None
        return Node(
            dtype or node.kind,
            any_shape=dtype is not None,
            name=name,
            path=path,
            children=children,
            length=node.length,
            optional=node.optional or (node.stores_nat and fit != "exact"),
            open=node.open,
            fit="cast" if node.hint(ROUNDED) else fit,
            json_as_text=json_as_text,
            # TensorFlow's strings are any bytes.
            any_bytes=node.hint("tfds") is not None,
        )

    return build(schema, "", "" if schema.kind == "struct" else path)


def conformer(
    schema: Type,
    fit: Fit = "exact",
    *,
    advice: str = "",
    json_as_text: bool = False,
    source: Type | None = None,
) -> Converter:
    """Makes values fit `schema`. `advice` follows a complaint about a missing or extra field.

    Given the type that the values have so far, `source`, it converts times and decimals too.
    """
    convert = kernel.conform(plain_node(schema, fit, json_as_text=json_as_text), advice)
    if any(node.hint(ROUNDED) for node in schema.walk()):
        # Rounding is a cast, which would take `true` for 1.0: values must fit the wide type first.
        convert = kernel.conform(plain_node(schema.map(_unrounded), fit), advice).then(convert)
    if fit == "exact":
        convert = for_encoding(schema).then(convert)
    return converting(source, schema).then(convert) if source else convert


def only_checks(schema: Type) -> bool:
    """Whether an exact `conformer` neither rounds nor converts a time or a decimal."""
    is_rounded = any(node.hint(ROUNDED) for node in schema.walk())
    return not is_rounded and for_encoding(schema) is kernel.IDENTITY


def rounding(schema: Type, allowed: bool) -> Type:
    """The type to conform values to. If `allowed`, wider floats are rounded to its float32."""

    def mark(node: Type) -> Type:
        is_narrow = node.kind in ("float32", "complex64")
        return node.with_hints(**{ROUNDED: "yes"}) if is_narrow else node

    return schema.map(mark) if allowed else schema


def _unrounded(node: Type) -> Type:
    if not node.hint(ROUNDED):
        return node
    wide = "complex128" if node.kind in COMPLEX else "float64"
    return replace(node, kind=wide).with_hints(**{ROUNDED: None})
