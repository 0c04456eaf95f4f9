"""Parquet files, read and written a row group at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from dscli.formats.arrow.columns import Blocks
from dscli.formats.arrow.huggingface import FeatureBuilder
from dscli.formats.arrow.ipc import OutputFile, header_of, naming_errors, rows_of
from dscli.formats.arrow.parquet_types import Footer, readable_metadata, storable
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext
from dscli.kernel import Rows
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.nodes import conformer
from dscli.schema.types import Type
from dscli.storage.base import Output
from dscli.storage.source import Source
from dscli.stream.stream import Batches, Stream

_ROW_GROUP_BYTES = 24 << 20


def describe(source: Source, options: OpenOptions) -> FileHeader:
    with naming_errors(source, "Parquet file"), source.open() as file:
        parquet = pq.ParquetFile(file)
        return header_of(parquet.schema_arrow, options, _count(parquet.metadata))


def _count(metadata: pq.FileMetaData) -> int:
    """An old parquet-rs left the total at 0."""
    count = sum(metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
    if metadata.num_rows not in (0, count) or count < 0:
        cause = f"it declares {metadata.num_rows} records, but its row groups declare {count}"
        raise DataError(f"damaged Parquet footer: {cause}")
    return int(count)


def read(context: ReadContext) -> Batches:
    with naming_errors(context.source, "Parquet file"):
        yield from rows_of(_batches(context), context)


def _batches(context: ReadContext) -> Iterator[pa.RecordBatch]:
    with context.source.open() as file:
        parquet = pq.ParquetFile(
            file,
            metadata=readable_metadata(pq.ParquetFile(file)),
            buffer_size=BATCH_BYTES // 4,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        left_out = set(context.header.left_out)
        paths = parquet.reader.column_paths
        leaves = [at for at, path in enumerate(paths) if path[0] not in left_out]
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            size = context.chunk_size * group.num_rows // max(1, group.total_byte_size)
            yield from parquet.reader.iter_batches(
                min(max(1, size), 16384), [number], leaves, False
            )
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
    return Encoding(convert, partial(_ParquetSink, Footer(schema, stream.ordered), builder))


class _ParquetSink:
    def __init__(
        self, footer: Footer, build: FeatureBuilder, output: Output, count: int | None
    ) -> None:
        self._file = OutputFile(output)
        self._footer = footer
        self._build = build
        self._blocks = Blocks(_ROW_GROUP_BYTES)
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
        self._writer.write_batch(batch, row_group_size=len(block))

    def finish(self) -> None:
        for block in self._blocks.flush():
            self._write_group(block)
        self._writer.add_key_value_metadata(self._footer.tags())
        self._writer.close()
