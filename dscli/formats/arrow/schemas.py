"""Arrow schemas to and from dscli's types."""

import json
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dscli.runtime.errors import MALFORMED, DataError, TypeConflictError
from dscli.runtime.versions import require_readable
from dscli.schema.logical import ARROW_UNITS, Logical, of_arrow
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, NUMERIC, Type, list_of, struct, tensor

FORMAT_VERSION = 1
_KEY = b"dscli"
_DEEPEST = 60  # Arrow's IPC stops at 64
_AS_RAW_BYTES = {"complex64": 8, "complex128": 16, "float128": 16}


@dataclass(frozen=True)
class Metadata:
    """What dscli stores in an Arrow schema."""

    schema: Type
    ordered: bool = False
    rows: str | None = None
    """If the one column holds whole records in binary, the name of their codec."""
    marks_end: bool = False

    def attach(self, schema: pa.Schema) -> pa.Schema:
        plain = {**vars(self), "schema": self.schema.to_json(), "format_version": FORMAT_VERSION}
        tags = {**(schema.metadata or {}), _KEY: json.dumps(plain, sort_keys=True)}
        return schema.with_metadata(tags)


def read_metadata(schema: pa.Schema) -> Metadata | None:
    if _KEY not in (schema.metadata or {}):
        return None
    try:
        plain = json.loads(schema.metadata[_KEY])
        require_readable(plain, FORMAT_VERSION)
        return Metadata(
            Type.from_json(plain["schema"]),
            bool(plain["ordered"]),
            plain["rows"],
            bool(plain["marks_end"]),
        )
    except MALFORMED as error:
        raise DataError(f"dscli's metadata in the schema is damaged ({error!r})") from None


def physical(schema: Type, nullable: bool = False) -> Type:
    """The type of the columns. Parquet cannot store a null in a list of fixed or no length."""
    nullable = nullable or schema.optional
    children = tuple((name, physical(child, nullable)) for name, child in schema.children)
    keeps_length = schema.length > 0 and not nullable
    return replace(schema, children=children, length=schema.length if keeps_length else -1)


def storage_type(leaf: Type) -> pa.DataType:
    """The Arrow type of the bytes that the kernel reads and writes for a leaf."""
    if leaf.kind in _AS_RAW_BYTES:
        return pa.binary(_AS_RAW_BYTES[leaf.kind])
    if leaf.kind in NUMERIC:
        return pa.from_numpy_dtype(leaf.kind)
    return pa.large_binary() if leaf.kind == "bytes" else pa.large_string()


def _stored_kind(arrow_type: pa.DataType) -> str | None:
    types = pa.types
    if types.is_boolean(arrow_type) or types.is_integer(arrow_type):
        return str(arrow_type)
    if types.is_floating(arrow_type):
        return f"float{arrow_type.bit_width}"
    if types.is_null(arrow_type):
        return "int64"
    if types.is_temporal(arrow_type) and not types.is_interval(arrow_type):
        return f"int{arrow_type.bit_width}"
    if types.is_decimal(arrow_type) or "string" in str(arrow_type):
        return "string"
    return "bytes" if "binary" in str(arrow_type) else None


def _leaf_type(leaf: Type) -> pa.DataType:
    """Times and decimals travel as integers and text, and get their Arrow type back here."""
    match leaf.logical:
        case Logical("decimal", precision=precision, scale=scale):
            return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
        case Logical("date", "D") if leaf.kind == "int32":
            return pa.date32()
        case Logical("date", "ms"):
            return pa.date64()
        case Logical("time", unit):
            return pa.time32(unit) if leaf.kind == "int32" else pa.time64(unit)
        case Logical("timestamp", unit, zone) if unit in ARROW_UNITS:
            return pa.timestamp(unit, zone or None)
        case Logical("duration", unit) if unit in ARROW_UNITS:
            return pa.duration(unit)
    return storage_type(leaf)


def arrow_type(node: Type, path: str = "", depth: int = 0) -> pa.DataType:
    """For a `physical` type."""
    if depth > _DEEPEST:
        raise TypeConflictError(f"Arrow cannot nest this deep; use --cast {path}=json", field=path)
    if node.kind == "struct":
        return pa.struct(
            [
                (name, arrow_type(child, join_path(path, name), depth + 1))
                for name, child in node.children
            ]
        )
    if node.kind == "list":
        item = arrow_type(node.item, path, depth + 1)
        return pa.large_list(item) if node.length < 0 else pa.list_(item, node.length)
    return _leaf_type(node)


def arrow_schema(schema: Type) -> pa.Schema:
    return pa.schema(list(arrow_type(physical(schema.as_record()))))


def is_list(arrow_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(arrow_type)
        or pa.types.is_large_list(arrow_type)
        or pa.types.is_map(arrow_type)
    )


def _type_of(arrow_type: Any, path: str) -> Type:
    if isinstance(arrow_type, pa.FixedShapeTensorType) and not _is_permuted(arrow_type):
        return tensor(_type_of(arrow_type.value_type, path), arrow_type.shape)
    if isinstance(arrow_type, pa.FixedShapeTensorType):
        raise DataError("a tensor with permuted axes is not supported", field=path)
    if isinstance(arrow_type, pa.BaseExtensionType):
        return _type_of(arrow_type.storage_type, path)
    if pa.types.is_dictionary(arrow_type):
        return _type_of(arrow_type.value_type, path)
    if pa.types.is_struct(arrow_type):
        return _struct_of(list(arrow_type), path)
    if is_list(arrow_type) or pa.types.is_fixed_size_list(arrow_type):
        item = _field_type(arrow_type.field(0), path)
        return list_of(item, getattr(arrow_type, "list_size", -1))
    if pa.types.is_nested(arrow_type) or not (kind := _stored_kind(arrow_type)):
        raise DataError(f"the Arrow type {arrow_type} is not supported", field=path)
    return Type(kind, logical=None if pa.types.is_null(arrow_type) else of_arrow(arrow_type))


def _is_permuted(tensor_type: Any) -> bool:
    return list(tensor_type.permutation or ()) != sorted(tensor_type.permutation or ())


def _field_type(field: pa.Field, path: str) -> Type:
    return replace(_type_of(field.type, path), optional=field.nullable)


def _struct_of(fields: list[pa.Field], path: str) -> Type:
    types = {field.name: _field_type(field, join_path(path, field.name)) for field in fields}
    if len(types) < len(fields):
        raise DataError("two columns have the same name", field=path)
    return struct(types)


def types_of(schema: pa.Schema) -> tuple[Type, Type]:
    """The type of the records, and that of the columns."""
    columns = _struct_of(list(schema), "")
    metadata = read_metadata(schema)
    if metadata and metadata.schema.is_declared:
        stored = physical(metadata.schema.as_record())
        # Another program may have changed the columns and kept the metadata.
        if _outline(_struct_of(list(arrow_schema(metadata.schema)), "")) == _outline(columns):
            return metadata.schema, stored.fields[BARE_NAME] if metadata.schema.is_bare else stored
    return columns, columns


def _outline(schema: Type) -> Type:
    return schema.map(lambda node: replace(node, optional=False))
