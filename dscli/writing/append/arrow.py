"""Adds records to another program's Parquet or Arrow file, whose schema and metadata stay."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dscli.formats.arrow.ipc import is_file
from dscli.formats.arrow.stitching import MAGIC, GroupFile
from dscli.formats.arrow.thrift import Reader, list_header, varint
from dscli.runtime.errors import MALFORMED
from dscli.storage.base import Output
from dscli.storage.seekable import OutputFile
from dscli.writing.append.stored import Stored

_NUM_ROWS, _ROW_GROUPS = 3, 4
_CODECS = ("snappy", "gzip", "brotli", "lz4", "zstd")
_FRAMES = {b"\x04\x22\x4d\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}


def refit(stored: Stored, written: IO[bytes], output: Output) -> None:
    """`written` is a file of the new records alone."""
    try:
        with stored.first.source.open() as file:
            add = _add_groups if stored.format.name == "parquet" else _add_batches
            add(stored, file, written, output)
    except (pa.ArrowException, ValueError) as error:
        raise stored.cannot_keep(f"its schema ({str(error).splitlines()[0]})") from None


def _require_lasting(schema: pa.Schema, stored: Stored) -> None:
    """Some metadata speaks of the rows, and would be untrue of more."""
    tags = schema.metadata or {}
    with suppress(*MALFORMED):
        for index in json.loads(tags.get(b"pandas", "{}")).get("index_columns", ()):
            is_range = isinstance(index, dict)
            if is_range and (index["name"], index["start"], index["step"]) != (None, 0, 1):
                raise stored.cannot_keep("its pandas index, which is stored as a range")
    with suppress(*MALFORMED):
        if any("bbox" in each for each in json.loads(tags[b"geo"])["columns"].values()):
            raise stored.cannot_keep("the bounds in its GeoParquet metadata")


def _add_groups(stored: Stored, file: IO[bytes], written: IO[bytes], output: Output) -> None:
    """The stored pages stay where they are, and the footer only lists more row groups."""
    old, new = pq.ParquetFile(file), pq.ParquetFile(written)
    _require_lasting(schema := old.schema_arrow, stored)
    options = _options_for(old, stored)
    end = file.seek(-8, 2)
    start = file.seek(end - int.from_bytes(file.read(4), "little"))
    footer, size = file.read(end - start), stored.copy_to(output, start)
    groups: list[bytes] = []
    for number in range(new.num_row_groups):
        part = GroupFile(_encoded(new.read_row_group(number).cast(schema), options))
        groups.append(part.group(old.num_row_groups + number, size - len(MAGIC)))
        output.write(part.pages)
        size += len(part.pages)
    rows = sum(old.metadata.row_group(at).num_rows for at in range(old.num_row_groups))
    footer = _with_groups(footer, groups, rows + new.metadata.num_rows)
    output.write(footer + len(footer).to_bytes(4, "little") + MAGIC)


def _encoded(table: pa.Table, options: dict[str, Any]) -> memoryview:
    file = pa.BufferOutputStream()
    pq.write_table(table, file, len(table) or 1, write_page_checksum=True, **options)
    return memoryview(file.getvalue()).cast("B")


def _options_for(old: pq.ParquetFile, stored: Stored) -> dict[str, Any]:
    """With which pyarrow lays out values as the stored schema says."""
    first = old.metadata.row_group(0) if old.num_row_groups and len(old.schema) else None
    codec = first.column(0).compression.lower() if first else "snappy"
    for is_compliant, as_integer in product((True, False), (False, True)):
        options = {
            "compression": codec if codec in _CODECS else "none",
            "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in old.schema),
            "use_compliant_nested_type": is_compliant,
            "store_decimal_as_integer": as_integer,
        }
        empty = _encoded(pa.Table.from_batches([], old.schema_arrow), options)
        if _layout(pq.read_metadata(pa.BufferReader(empty)).schema) == _layout(old.schema):
            return options
    raise stored.cannot_keep("the way in which its columns are stored")


def _layout(schema: pq.ParquetSchema) -> list[object]:
    return [
        (
            (column.path, column.max_definition_level, column.max_repetition_level),
            (column.physical_type, column.physical_type.startswith("FIXED") and column.length),
            json.loads(column.logical_type.to_json()).get("timeUnit"),
        )
        for column in schema
    ]


def _with_groups(footer: bytes, groups: list[bytes], rows: int) -> bytes:
    reader, parts, done = Reader(footer), list[bytes](), 0
    for number, kind in reader.fields():
        start = reader.at
        if number == _ROW_GROUPS:
            count, first = reader.list_header()[0] + len(groups), reader.at
            reader.at = start
        reader.skip(kind)
        if number == _NUM_ROWS:
            parts += footer[done:start], varint(2 * rows)
        elif number == _ROW_GROUPS:
            parts += footer[done:start], list_header(count), footer[first : reader.at], *groups
        else:
            continue
        done = reader.at
    return b"".join([*parts, footer[done:]])


def _add_batches(stored: Stored, file: IO[bytes], written: IO[bytes], output: Output) -> None:
    has_footer, new = is_file(stored.first.source), pa.ipc.open_file(written)
    options = pa.ipc.IpcWriteOptions(compression=_compression(file, 8 * has_footer))
    file.seek(0)
    old = (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(file)
    _require_lasting(schema := old.schema, stored)

    def batches() -> Iterator[tuple[pa.RecordBatch, Any]]:
        if has_footer:
            yield from map(old.get_batch_with_custom_metadata, range(old.num_record_batches))
        else:
            yield from old.iter_batches_with_custom_metadata()
            if file.read(1):
                raise stored.cannot_keep("the further streams in it")
        for number in range(new.num_record_batches):
            columns = map(_cast, new.get_batch(number).columns, schema.types)
            yield pa.RecordBatch.from_arrays(list(columns), schema=schema), None

    # A file has one dictionary for each column, so that gains the new values at its end.
    entries: dict[int, pa.Array] = {}
    shared = [
        at for at, each in enumerate(schema) if has_footer and pa.types.is_dictionary(each.type)
    ]
    for batch, _ in batches() if shared else ():
        for at in shared:
            own = _plain(batch.column(at).dictionary)
            entries[at] = pc.unique(pa.concat_arrays([entries.get(at, own), own]))
    sink = pa.PythonFile(OutputFile(output), mode="w")
    more = {"metadata": old.metadata} if getattr(old, "metadata", None) else {}
    open_writer = pa.ipc.new_file if has_footer else pa.ipc.new_stream
    with open_writer(sink, schema, options=options, **more) as writer:
        for batch, tags in batches():
            for at, values in entries.items():
                column, field = batch.column(at), schema.field(at)
                ids = pc.index_in(_plain(column.dictionary), values).take(column.indices)
                batch = batch.set_column(at, field, _dictionary(ids, values, field.type))
            writer.write_batch(batch, custom_metadata=tags)


def _plain(values: pa.Array) -> pa.Array:
    """pyarrow computes little on the views that polars writes."""
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def _dictionary(ids: pa.Array, values: pa.Array, wanted: pa.DictionaryType) -> pa.Array:
    ids, values = ids.cast(wanted.index_type), values.cast(wanted.value_type)
    return pa.DictionaryArray.from_arrays(ids, values, ordered=wanted.ordered)


def _cast(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    if not pa.types.is_dictionary(wanted):
        return column.cast(wanted)
    encoded = _plain(column).dictionary_encode()
    return _dictionary(encoded.indices, encoded.dictionary, wanted)


def _compression(file: IO[bytes], start: int) -> str | None:
    """pyarrow does not tell. A compressed buffer is its length, and then a frame."""
    file.seek(start)
    with suppress(pa.ArrowException, OSError):
        for message in pa.ipc.MessageReader.open_stream(file):
            if message.body is not None and message.body.size >= 12:
                return _FRAMES.get(message.body[8:12].to_pybytes())
    return None
