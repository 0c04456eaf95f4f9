"""Reading only the columns that are wanted."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from dscli.formats.arrow.pandas_index import RangeIndex
from dscli.formats.arrow.schemas import read_metadata
from dscli.formats.base import FileHeader, OpenOptions


class Projection(NamedTuple):
    schema: pa.Schema
    columns: list[int] | None = None
    """Their positions in the file. None is all of them."""
    left_out: tuple[str, ...] = ()


class Detail(NamedTuple):
    """What `describe` leaves for `read`."""

    types: Any
    """Of the columns. None if the one column holds whole records."""
    columns: list[int] | None
    int96_unit: str = "ns"
    range_index: RangeIndex | None = None
    """If it is wanted. It follows the file's own columns."""


def narrowed(header: FileHeader, fields: tuple[str, ...] | None) -> FileHeader:
    """For `read` to leave out more columns than `describe` did."""
    detail, wants = header.detail, OpenOptions(fields=fields).wants
    if fields is None or not detail.types or header.schema.is_bare:
        return header
    stored = list(detail.types.fields)[: -1 if detail.range_index else None]
    unwanted = {name for name in stored if not wants(name)}
    positions = zip(detail.columns or range(len(stored)), stored, strict=True)
    types = {name: of for name, of in detail.types.children if name not in unwanted}
    detail = detail._replace(
        types=detail.types.with_fields(types),
        columns=[at for at, name in positions if name not in unwanted],
    )
    return header._replace(detail=detail, left_out=(*header.left_out, *unwanted))


def project(schema: pa.Schema, options: OpenOptions) -> Projection:
    left_out = tuple(name for name in schema.names if not options.wants(name))
    metadata = read_metadata(schema) if left_out else None
    if not left_out or (metadata and (metadata.rows or metadata.schema.is_bare)):
        return Projection(schema)
    columns = [at for at, name in enumerate(schema.names) if options.wants(name)]
    tags = schema.metadata or {}
    if metadata:
        fields = {name: field for name, field in metadata.schema.children if options.wants(name)}
        kept = replace(metadata, schema=metadata.schema.with_fields(fields))
        tags = {**tags, **kept.attach(pa.schema([])).metadata}
    return Projection(pa.schema(map(schema.field, columns), tags), columns, left_out)
