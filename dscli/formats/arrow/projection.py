"""Reading only the columns that are wanted."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from dscli.formats.arrow.pandas_index import RangeIndex
from dscli.formats.arrow.schemas import read_metadata
from dscli.formats.base import OpenOptions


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


def project(schema: pa.Schema, options: OpenOptions) -> Projection:
    left_out = tuple(name for name in schema.names if not options.wants(name))
    metadata = read_metadata(schema) if left_out else None
    if not left_out or (metadata and (metadata.rows or metadata.schema.is_bare)):
        return Projection(schema)
    columns = [at for at, name in enumerate(schema.names) if options.wants(name)]
    tags = schema.metadata or {}
    if metadata:
        fields = {name: field for name, field in metadata.schema.children if options.wants(name)}
        narrowed = replace(metadata, schema=metadata.schema.with_fields(fields))
        tags = {**tags, **narrowed.attach(pa.schema([])).metadata}
    return Projection(pa.schema(map(schema.field, columns), tags), columns, left_out)
