"""What Parquet says of a column, where pyarrow shows only its storage: kept, or refused by name."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow.parquet as pq

from dscli.formats.arrow import thrift
from dscli.formats.arrow.arrow_types import unsupported
from dscli.formats.base import FileHeader
from dscli.runtime.errors import MALFORMED
from dscli.schema.paths import leaves as leaves_of_type
from dscli.schema.types import Type

_GEO, _UTC = "geoparquet", "parquet_utc"
"""Hints: a geometry column's entry in GeoParquet's metadata, and a time of day that is in UTC."""
_GEO_KEY = b"geo"
_ABOUT_THE_ROWS = ("bbox", "covering", "geometry_types")
_GEOMETRIES = ("Geometry", "Geography")
_SCHEMA = 2
_UTC_FLAG = {10: {7: {1: "flag"}}}
"""The ids in parquet.thrift: a schema element's logicalType, its TIME, and isAdjustedToUTC."""


def _annotation(column: pq.ColumnSchema) -> dict[str, Any]:
    """pyarrow's `type` does not know them all."""
    with suppress(ValueError):
        return dict(json.loads(column.logical_type.to_json()))
    return {"Type": str(column.logical_type).partition("(")[0]}


def _geometries(metadata: pq.FileMetaData) -> dict[str, str]:
    with suppress(*MALFORMED):  # the columns are sound without it
        columns = json.loads(metadata.metadata[_GEO_KEY])["columns"]
        return {
            name: json.dumps(
                {key: of for key, of in entry.items() if key not in _ABOUT_THE_ROWS}, sort_keys=True
            )
            for name, entry in columns.items()
        }
    return {}


def require_understood(parquet: pq.ParquetFile, leaves: list[int]) -> None:
    schema, paths = parquet.metadata.schema, parquet.reader.column_paths
    for leaf in leaves:
        column, name = schema.column(leaf), paths[leaf][0]
        if column.physical_type.endswith("BYTE_ARRAY"):
            kind = _annotation(column).get("Type", "")
            is_lost = kind in _GEOMETRIES and name not in _geometries(parquet.metadata)
            if is_lost or kind in ("Interval", "BSON"):
                raise unsupported(f"Parquet's type {kind.upper()}", name)
        # Only the schema's text shows what a group is.
        if paths[leaf][-1] == "metadata" and len(paths[leaf]) > 1:
            group = rf"field_id=\S+ {re.escape(paths[leaf][-2])} \(Variant\b.*\{{$"
            if re.search(group, str(schema), re.MULTILINE):
                raise unsupported("Parquet's type VARIANT", name)


def annotated(header: FileHeader, parquet: pq.ParquetFile, leaves: list[int]) -> FileHeader:
    """An ENUM becomes text, and hints keep what a copy must say again."""
    schema, changes = parquet.metadata.schema, {}
    for at, column in enumerate(map(schema.column, leaves)):
        kind = column.logical_type.type
        if kind == "ENUM" or (kind == "TIME" and _annotation(column).get("isAdjustedToUTC")):
            changes[at] = kind
    geometries = _geometries(parquet.metadata)
    if not (changes or geometries) or header.schema.kind != "struct" or not header.detail.types:
        return header

    def changed(record: Type) -> Type:
        kinds = map(changes.get, range(len(leaves)))

        def leaf(node: Type) -> Type:
            kind = None if node.children else next(kinds, None)
            if kind == "ENUM" and node.kind == "bytes":
                return replace(node, kind="string")
            return node.with_hints(**{_UTC: "yes"}) if kind == "TIME" and _is_clock(node) else node

        fields = record.map(leaf).fields.items()
        return record.with_fields(
            {name: of.with_hints(**{_GEO: geometries.get(name)}) for name, of in fields}
        )

    detail = header.detail._replace(types=changed(header.detail.types))
    records = changed(header.schema)
    pairs = zip(leaves_of_type(header.schema), leaves_of_type(records), strict=True)
    retyped = (path for (path, old), (_, new) in pairs if old.element.kind != new.element.kind)
    return header._replace(schema=records, detail=detail, unlocked=(*header.unlocked, *retyped))


def _is_clock(node: Type) -> bool:
    return bool(node.logical and node.logical.name == "time")


def geo_tags(schema: Type) -> dict[bytes, bytes]:
    columns = {}
    for name, field in schema.fields.items():
        if not (hint := field.hint(_GEO)):
            continue
        with suppress(*MALFORMED):
            entry = json.loads(hint)
            if field.kind == "bytes" if entry["encoding"] == "WKB" else field.children:
                columns[name] = {**entry, "geometry_types": []}
    if not columns:
        return {}
    plain = {"version": "1.1.0", "primary_column": next(iter(columns)), "columns": columns}
    return {_GEO_KEY: json.dumps(plain).encode()}


def with_utc_flags(file: memoryview, schema: Type) -> memoryview:
    """pyarrow sets the flag for all of a file's times of day, or for none."""
    flags = [bool(node.hint(_UTC)) for node in schema.walk() if _is_clock(node)]
    if not any(flags):
        return file
    data, start = bytearray(file), len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    reader = thrift.Reader(bytes(file[start:]))
    reader.skip(thrift.STRUCT, {_SCHEMA: _UTC_FLAG})
    for mark, is_utc in zip(reader.marks, flags, strict=True):
        if is_utc:
            data[start + mark.start] = data[start + mark.start] & 0xF0 | thrift.TRUE
    return memoryview(data)
