"""Arrow's types to and from dscli's. Hints keep which of Arrow's variants a node had.

A hint holds only while the node still fits it. Without one, lists and text have 64-bit offsets.
"""

import base64
import re
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from dscli.runtime.errors import DataError, TypeConflictError
from dscli.schema.logical import ARROW_UNITS, NULL, Logical, of_arrow
from dscli.schema.paths import join_path
from dscli.schema.types import NUMERIC, REQUIRED, Type, list_of, struct, tensor

VARIANT = "arrow_type"
DICTIONARY = "arrow_dictionary"
"""The type of the indices. Only Parquet's footer uses it."""
EXTENSION = "arrow_extension"
"""A whole field, serialized."""
FIXED = "fixed_size_list"
FLAT = "flat"
"""A tensor whose elements lie in one list of no fixed size."""
_DEEPEST = 60  # Arrow's IPC stops at 64
_AS_RAW_BYTES = {"complex64": 8, "complex128": 16, "float128": 16}
_TEXT = {
    "string": {"string": pa.string(), "string_view": pa.string_view()},
    "bytes": {"binary": pa.binary(), "binary_view": pa.binary_view()},
}
_DECIMALS = {"decimal32": 9, "decimal64": 18, "decimal128": 38, "decimal256": 76}
_LISTS = (
    *(pa.ListType, pa.LargeListType, pa.MapType),
    *(pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType),
)


def is_list(stored: pa.DataType) -> bool:
    return isinstance(stored, _LISTS)


def struct_of(fields: list[pa.Field], path: str = "") -> Type:
    types = {field.name: _field_type(field, join_path(path, field.name)) for field in fields}
    if len(types) < len(fields):
        raise DataError("two columns have the same name", field=path)
    return struct(types)


def _field_type(field: pa.Field, path: str) -> Type:
    node = replace(_type_of(field.type, path), optional=field.nullable)
    # An extension that pyarrow does not know is its storage type, with its name in the metadata.
    name = (field.metadata or {}).get(b"ARROW:extension:name", b"")
    if isinstance(field.type, pa.BaseExtensionType) or (name and not name.startswith(b"datasets.")):
        serialized = pa.schema([field.with_name("")]).serialize().to_pybytes()
        node = node.with_hints(**{EXTENSION: base64.b64encode(serialized).decode()})
    return node if field.nullable else node.with_hints(**{REQUIRED: "yes"})


def _type_of(stored: Any, path: str) -> Type:
    if isinstance(stored, pa.FixedShapeTensorType):
        if list(stored.permutation or ()) != sorted(stored.permutation or ()):
            raise unsupported("a tensor with permuted axes", path)
        element = _type_of(stored.value_type, path)
        if element.children or not stored.shape:
            raise unsupported(f"the Arrow type {stored}", path)
        axes = tensor(element, stored.shape)
        return axes.map(lambda node: _as(node, FIXED) if node.kind == "list" else node)
    if isinstance(stored, pa.BaseExtensionType):
        return _type_of(stored.storage_type, path)
    if pa.types.is_dictionary(stored):
        return _type_of(stored.value_type, path).with_hints(**{DICTIONARY: str(stored.index_type)})
    if pa.types.is_run_end_encoded(stored):
        return _type_of(stored.value_type, path)
    if pa.types.is_struct(stored):
        return struct_of(list(stored), path)
    if is_list(stored):
        node = list_of(_field_type(stored.field(0), path), getattr(stored, "list_size", -1))
        if pa.types.is_map(stored):
            return _as(node, "sorted_map" if stored.keys_sorted else "map")
        name = str(stored).partition("<")[0].removesuffix("_view")
        return node if name == "large_list" else _as(node, name)
    return _leaf_of(stored, path)


def _leaf_of(stored: pa.DataType, path: str) -> Type:
    name = str(stored)
    if logical := of_arrow(stored):
        leaf = Type(logical.dtype, logical=logical)
        return leaf if stored == leaf_type(leaf) else _as(leaf, name.partition("(")[0])
    if pa.types.is_boolean(stored) or pa.types.is_integer(stored):
        return Type(name)
    if pa.types.is_floating(stored):
        return Type(f"float{stored.bit_width}")
    if pa.types.is_nested(stored) or not ("string" in name or "binary" in name):
        raise unsupported(f"the Arrow type {stored}", path)
    leaf = Type("string" if "string" in name else "bytes")
    return leaf if stored == storage_type(leaf) else _as(leaf, name)


def _as(node: Type, variant: str) -> Type:
    return node.with_hints(**{VARIANT: variant})


def unsupported(what: str, path: str) -> DataError:
    return DataError(f"{what} is not supported; --fields reads the other columns", field=path)


def physical(schema: Type, nullable: bool = False) -> Type:
    """The type of the columns. Parquet cannot store a null in a list of fixed or no length."""
    if not schema.children:
        return schema
    nullable = nullable or schema.optional
    children = tuple((name, physical(child, nullable)) for name, child in schema.children)
    keeps_length = (schema.length > 0 and not nullable) or schema.hint(VARIANT) in (FIXED, FLAT)
    return replace(schema, children=children, length=schema.length if keeps_length else -1)


def storage_type(leaf: Type) -> pa.DataType:
    """The Arrow type of the bytes that the kernel reads and writes for a leaf."""
    return _storage_type(leaf.kind)


@cache
def _storage_type(kind: str) -> pa.DataType:
    if kind in _AS_RAW_BYTES:
        return pa.binary(_AS_RAW_BYTES[kind])
    if kind == "bfloat16":  # Arrow has none, and other readers should get numbers
        return pa.float32()
    if kind in NUMERIC:
        return pa.from_numpy_dtype(kind)
    return pa.large_binary() if kind == "bytes" else pa.large_string()


def leaf_type(leaf: Type) -> pa.DataType:
    variant = leaf.hint(VARIANT) or ""
    if leaf.logical:
        return _logical_type(leaf.logical, variant) or storage_type(leaf)
    if leaf.kind == "bytes" and (fixed := re.fullmatch(r"fixed_size_binary\[(\d{1,9})\]", variant)):
        return pa.binary(int(fixed[1]))
    return _TEXT.get(leaf.kind, {}).get(variant) or storage_type(leaf)


def _logical_type(logical: Logical, variant: str) -> pa.DataType | None:
    """None for a unit that Arrow has nothing for: months as a length, or less than a nanosecond."""
    if logical == NULL:
        return pa.null()
    if logical.name == "decimal":
        names = (variant, "decimal128", "decimal256")
        name = next(name for name in names if logical.precision <= _DECIMALS.get(name, 0))
        return getattr(pa, name)(logical.precision, logical.scale)
    if logical.name == "date":
        return pa.date64() if logical.unit == "ms" and variant != "parquet" else pa.date32()
    tick = logical.tick
    units = {1000**power: unit for power, unit in enumerate(ARROW_UNITS)}
    if tick.months or not (unit := units.get(tick.per_second)):
        return None
    if logical.name == "duration":
        return pa.duration(unit)
    unit = "ms" if (unit, variant) == ("s", "parquet") else unit
    if logical.name == "time":
        return pa.time32(unit) if logical.dtype == "int32" else pa.time64(unit)
    return pa.timestamp(unit, logical.zone or None)


def arrow_field(node: Type, name: str = "", path: str = "", depth: int = 0) -> pa.Field:
    """For a `physical` type."""
    if depth > _DEEPEST:
        raise TypeConflictError(f"Arrow cannot nest this deep; use --cast {path}=json", field=path)
    nullable = node.optional or not node.hint(REQUIRED)
    if extension := _extension(node):
        return extension.with_name(name).with_nullable(nullable)
    if node.kind == "struct":
        fields = (
            arrow_field(of, key, join_path(path, key), depth + 1) for key, of in node.children
        )
        return pa.field(name, pa.struct(fields), nullable)
    if node.hint(VARIANT) == FLAT:
        return pa.field(name, pa.large_list(arrow_field(node.element, "item")), nullable)
    if node.kind == "list":
        item = arrow_field(node.item, "item", path, depth + 1)
        return pa.field(name, _list_type(node, item), nullable)
    return pa.field(name, leaf_type(node), nullable)


def _list_type(node: Type, item: pa.Field) -> pa.DataType:
    variant = node.hint(VARIANT)
    if node.length >= 0:
        return pa.list_(item, node.length)
    if variant in ("map", "sorted_map") and pa.types.is_struct(item.type):
        pair = list(item.type)
        if len(pair) == 2 and not item.nullable and not pair[0].nullable:
            return pa.map_(*pair, keys_sorted=variant == "sorted_map")
    return pa.list_(item) if variant == "list" else pa.large_list(item)


def _extension(node: Type) -> pa.Field | None:
    def outline(each: Type) -> list[object]:
        own = [each.kind, each.logical, each.length, each.hint(VARIANT)]
        return [*own, *([name, outline(child)] for name, child in each.children)]

    if not (hint := node.hint(EXTENSION)):
        return None
    try:
        field = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(hint)))[0]
        kept = _type_of(field.type, "")
    except (pa.ArrowException, OSError, ValueError, IndexError, DataError):
        return None  # the values are sound without it
    is_plain = not re.search("dictionary|list_view|run_end", str(storage_of(field.type)))
    return field if is_plain and outline(kept) == outline(node) else None


def is_tensor(node: Type) -> bool:
    field = _extension(node)
    return field is not None and isinstance(field.type, pa.FixedShapeTensorType)


def storage_of(stored: pa.DataType) -> pa.DataType:
    return stored.storage_type if isinstance(stored, pa.BaseExtensionType) else stored
