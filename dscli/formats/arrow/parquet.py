"""Parquet files, read and written a row group at a time."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from dscli.formats.arrow.batching import Blocks, rows_within
from dscli.formats.arrow.huggingface import FeatureBuilder
from dscli.formats.arrow.int96 import Int96Guard, int96_leaves, likely_unit
from dscli.formats.arrow.ipc import OutputFile, header_of, naming_errors, placing_errors, rows_of
from dscli.formats.arrow.parquet_types import Footer, readable_metadata, storable
from dscli.formats.arrow.row_groups import RowGroups, first_two_joined, read_group
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext
from dscli.formats.pieces import Piece, grouped_pieces
from dscli.kernel import Rows
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.nodes import conformer
from dscli.schema.types import Type
from dscli.storage.base import Output
from dscli.storage.source import Source
from dscli.stream.stream import Batches, Stream

_ROW_GROUP_BYTES = 24 << 20
_SPARSE_GROUP_BYTES = 64 << 20
"""As columns. Smaller groups would save nothing: the footer holds each column of each."""


def describe(source: Source, options: OpenOptions) -> FileHeader:
    with naming_errors(source, "Parquet file"), source.open() as file:
        parquet = pq.ParquetFile(file)
        count = _count(parquet.metadata)
        header = header_of(parquet.schema_arrow, options, count)
        if not (times := int96_leaves(parquet.metadata, _leaves(parquet.reader, header))):
            return header
        unit = options.own.int96_unit or likely_unit(
            RowGroups(file, readable_metadata(parquet)), times
        )
        parquet = pq.ParquetFile(file, metadata=parquet.metadata, coerce_int96_timestamp_unit=unit)
        header = header_of(parquet.schema_arrow, options, count)
        return header._replace(detail=header.detail._replace(int96_unit=unit))


def _leaves(reader: pq.ParquetReader, header: FileHeader) -> list[int]:
    left_out = set(header.left_out)
    return [at for at, path in enumerate(reader.column_paths) if path[0] not in left_out]


def _count(metadata: pq.FileMetaData) -> int:
    """An old parquet-rs left the total at 0."""
    count = sum(metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
    if metadata.num_rows not in (0, count) or count < 0:
        cause = f"it declares {metadata.num_rows} records, but its row groups declare {count}"
        raise DataError(f"damaged Parquet footer: {cause}")
    return int(count)


def read(context: ReadContext) -> Batches:
    return placing_errors(rows_of(_batches(context), context), context.source, "Parquet file")


def pieces(context: ReadContext, count: int) -> Iterable[Piece]:
    with naming_errors(context.source, "Parquet file"), context.source.open() as file:
        metadata = pq.ParquetFile(file).metadata
    lengths = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    return grouped_pieces(context.source, count, lengths)


def _batches(context: ReadContext) -> Iterator[pa.RecordBatch]:
    with context.source.open() as file:
        groups = RowGroups(file, readable_metadata(pq.ParquetFile(file)))
        unit = context.header.detail.int96_unit
        reader = groups.reader(coerce_int96_timestamp_unit=unit)
        leaves = _leaves(reader, context.header)
        guard = Int96Guard(groups, leaves, unit)
        for number in context.span or range(reader.num_row_groups):
            group, found = groups.metadata.row_group(number), 0
            rows = cache(partial(groups.batch_rows, number, leaves, context.chunk_size))
            batches = guard.checked(read_group(reader, number, leaves, rows), number, rows)
            for batch in first_two_joined(batches):
                found += batch.num_rows
                yield batch
            if found != group.num_rows:  # pyarrow skips a page whose type it does not know
                cause = f"row group {number} declares {group.num_rows} records, but holds {found}"
                raise DataError(f"damaged Parquet file: {cause}")
            columns = map(group.column, leaves)
            context.source.settings.reporter.advance(
                sum(column.total_compressed_size for column in columns)
            )


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    for node in islice(schema.walk(), 1, None):
        if node.kind == "struct" and not node.children:
            raise TypeConflictError("Parquet cannot hold an empty object; use --cast F=json")
    builder = FeatureBuilder(storable(schema))
    convert = stream.codec.decoder().then(conformer(schema, json_as_text=True))
    # A group is in memory several times over while it is written.
    memory = stream.settings.memory
    size = min(_ROW_GROUP_BYTES, max(BATCH_BYTES, memory // 8))
    most_rows = rows_within(max(_SPARSE_GROUP_BYTES, memory // 16), storable(schema))
    footer = Footer(schema, stream.ordered)
    return Encoding(convert, partial(_ParquetSink, footer, builder, size, most_rows))


class _ParquetSink:
    def __init__(
        self,
        footer: Footer,
        build: FeatureBuilder,
        size: int,
        most_rows: int,
        output: Output,
        count: int | None,
    ) -> None:
        self._file = OutputFile(output)
        self._footer = footer
        self._build = build
        self._blocks = Blocks(size, most_rows)
        self._has_columns = bool(build.schema.names)
        self._writer = pq.ParquetWriter(
            pa.PythonFile(self._file, mode="w"),
            build.schema,
            write_page_checksum=True,
            store_schema=False,
        )

    def __del__(self) -> None:
        # pyarrow would end the file with a footer, which makes a failed run look whole.
        self._file.accepting = False

    def write(self, rows: Rows) -> None:
        if rows and not self._has_columns:
            raise TypeConflictError("Parquet cannot hold records that have no fields")
        for block in self._blocks.add(rows):
            self._write_group(block)

    def _write_group(self, block: Rows) -> None:
        batch = self._build(block)
        self._footer = self._footer.after(batch)
        # pyarrow widens a whole chunk at once, and ends a page only after 1,024 of its values.
        step = max(1, BATCH_BYTES * len(block) // (block.nbytes + 1))
        chunks = [batch.slice(start, step) for start in range(0, len(block), step)]
        self._writer.write_table(pa.Table.from_batches(chunks), row_group_size=len(block))

    def finish(self) -> None:
        for block in self._blocks.flush():
            self._write_group(block)
        self._writer.add_key_value_metadata(self._footer.tags())
        self._writer.close()
