"""Arrow schemas, and what dscli stores in their metadata."""

import json
from dataclasses import dataclass, replace

import pyarrow as pa

from dscli.formats.arrow.arrow_types import (
    VARIANT,
    arrow_field,
    is_tensor,
    leaf_type,
    physical,
    struct_of,
)
from dscli.formats.arrow.units import COLUMN_UNIT
from dscli.runtime.errors import MALFORMED, DataError
from dscli.runtime.versions import require_readable
from dscli.schema.types import BARE_NAME, VARIES, Type

FORMAT_VERSION = 1
_KEY = b"dscli"


@dataclass(frozen=True)
class Metadata:
    """What dscli stores in an Arrow schema."""

    schema: Type
    ordered: bool = False
    rows: str | None = None
    """If the one column holds whole records in binary, the name of their codec."""
    marks_end: bool = False
    rescales: bool = True
    """A column may count its times in another unit than the `schema` does."""

    def attach(self, schema: pa.Schema) -> pa.Schema:
        plain = {**vars(self), "schema": self.schema.to_json(), "format_version": FORMAT_VERSION}
        if not any(node.is_time for node in self.schema.walk()):
            del plain["rescales"]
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
            bool(plain.get("rescales")),
        )
    except MALFORMED as error:
        raise DataError(f"dscli's metadata in the schema is damaged ({error!r})") from None


def arrow_schema(schema: Type) -> pa.Schema:
    return pa.schema(list(arrow_field(physical(schema.as_record())).type))


def types_of(schema: pa.Schema) -> tuple[Type, Type]:
    """The type of the records, and that of the columns."""
    columns = struct_of(list(schema))
    metadata = read_metadata(schema)
    if not metadata or not metadata.schema.is_declared:
        return columns, columns
    # Another program may have changed the columns and kept the metadata.
    if stored := _stored_as(metadata.schema.as_record(), columns, metadata.rescales):
        return metadata.schema, stored.fields[BARE_NAME] if metadata.schema.is_bare else stored
    return columns, columns


def _stored_as(declared: Type, column: Type, rescales: bool, nullable: bool = False) -> Type | None:
    """The declared type with the column's list lengths, if it would be written as that column."""
    nullable = nullable or declared.optional
    if declared.kind not in ("struct", "list"):
        leaf = declared.with_hints(**{COLUMN_UNIT: column.logical and column.logical.unit})
        return leaf if _holds(column, declared, rescales) else None
    if is_tensor(declared) and column.shape == (VARIES,):  # in Parquet, with nulls
        return declared if _holds(column.element, declared.element, rescales) else None
    may_vary = nullable or declared.length <= 0
    if (declared.kind, list(declared.fields)) != (
        column.kind,
        list(column.fields),
    ) or column.length not in (declared.length, -1 if may_vary else None):
        return None
    children = []
    for (name, child), (_, stored) in zip(declared.children, column.children, strict=True):
        if not (found := _stored_as(child, stored, rescales, nullable)):
            return None
        children.append((name, found))
    return replace(declared, children=tuple(children), length=column.length)


def _holds(column: Type, leaf: Type, rescales: bool) -> bool:
    variants = [leaf, leaf.with_hints(**{VARIANT: "parquet"})] if rescales else [leaf]
    written = [struct_of([pa.field("", leaf_type(each))]).fields[""] for each in variants]
    if leaf.is_time and not rescales:
        # Release 0.1 wrote a unit that Arrow lacks as a plain count.
        written += [Type(leaf.kind)] * bool(leaf.hint("numpy"))
    return any((column.kind, column.logical) == (each.kind, each.logical) for each in written)
