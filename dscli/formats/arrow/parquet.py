"""Reads Parquet, decoding several row groups at once."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from math import inf
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dscli.batch.batches import MixedBatches
from dscli.batch.columns import Batch
from dscli.formats.arrow.annotations import annotated, require_understood
from dscli.formats.arrow.chunks import Chunks
from dscli.formats.arrow.int96 import Int96Guard, int96_leaves, likely_unit
from dscli.formats.arrow.ipc import batch_size, header_of, naming_errors, placing_errors, records_of
from dscli.formats.arrow.pandas_index import named_range_index, with_index
from dscli.formats.arrow.parquet_types import readable_metadata
from dscli.formats.arrow.projection import narrowed
from dscli.formats.arrow.row_groups import BUFFER_BYTES, RowGroups, read_group
from dscli.formats.arrow.statistics import ruled_out
from dscli.formats.base import FileHeader, OpenOptions, ReadContext
from dscli.formats.pieces import Piece, grouped_pieces
from dscli.runtime.errors import DataError
from dscli.runtime.threads import Backlog
from dscli.runtime.urls import is_url
from dscli.storage.source import Source

_RUN_BYTES = 30 << 20
"""How many bytes of rows a thread makes ahead of time."""


def describe(source: Source, options: OpenOptions) -> FileHeader:
    with naming_errors(source, "Parquet file"), source.open() as file:
        parquet = pq.ParquetFile(file)
        metadata, count = parquet.metadata, _count(parquet.metadata)
        if count and metadata.num_columns and file.seek(0, 2) == metadata.serialized_size + 12:
            raise DataError("this is a Parquet summary, whose rows lie in other files; name those")
        index = named_range_index(parquet.schema_arrow, lambda: count)
        header = header_of(parquet.schema_arrow, options, index, count)
        leaves = _leaves(parquet.reader, header)
        if not options.past_damage:  # `check` verifies any column as it is stored
            require_understood(parquet, leaves)
        if times := int96_leaves(metadata, leaves):
            unit = options.own.int96_unit or likely_unit(
                RowGroups(file, Chunks(readable_metadata(parquet))), times
            )
            parquet = pq.ParquetFile(file, metadata=metadata, coerce_int96_timestamp_unit=unit)
            header = header_of(parquet.schema_arrow, options, index, count)
            header = header._replace(detail=header.detail._replace(int96_unit=unit))
        return annotated(header, parquet, leaves)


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


def pieces(context: ReadContext, count: int) -> Iterable[Piece]:
    with naming_errors(context.source, "Parquet file"), context.source.open() as file:
        metadata = pq.ParquetFile(file).metadata
    lengths = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    return grouped_pieces(context.source, count, lengths)


class _Run(NamedTuple):
    """Consecutive row groups, which one thread decodes."""

    groups: range
    first_record: int
    size: int
    """Encoded, but not compressed."""


def _runs(
    context: ReadContext, metadata: pq.FileMetaData, skips: Iterator[bool], most: float
) -> Iterator[_Run]:
    """Of the groups that are to be read. One ends once its size is `most`."""
    groups = context.span or range(metadata.num_row_groups)
    start = first = records = size = 0
    for number, is_skipped in zip(range(groups.stop), skips, strict=False):
        group = metadata.row_group(number)
        records += group.num_rows
        is_read = number in groups and not is_skipped
        if is_read:
            size += max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
        elif number in groups:
            _advance(context, group.num_rows)
        if not is_read or size >= most or number == groups[-1]:
            if run := range(start, number + is_read):
                yield _Run(run, first, size)
            start, first, size = number + 1, records, 0


def _advance(context: ReadContext, records: int) -> None:
    """Their share of the file, whichever of its columns are read."""
    share = (context.source.plain_size or 0) * records // (context.header.records or 1)
    context.source.settings.reporter.advance(share)


def read(context: ReadContext) -> MixedBatches:
    source, schema, pushdown = context.source, context.header.schema, context.pushdown
    context = context._replace(header=narrowed(context.header, pushdown.fields))
    with naming_errors(source, "Parquet file"), source.open() as file:
        metadata = readable_metadata(parquet := pq.ParquetFile(file))
        chunks = Chunks(metadata)
        skips = ruled_out(chunks.footer, parquet, schema, pushdown)

    def rows(run: _Run) -> MixedBatches:
        first, index = run.first_record, context.header.detail.range_index
        batches = with_index(_batches(context, chunks, run), index, first)
        return placing_errors(records_of(batches, context, first), source, "Parquet file", first)

    threads = source.settings.threads
    if context.span or threads == 1 or context.room < 2 * _RUN_BYTES:
        for run in _runs(context, metadata, skips, inf):
            yield from rows(run)
        return
    # One more run is in memory while it is passed on.
    with closing(Backlog[MixedBatches]("decode", threads, context.room - _RUN_BYTES)) as backlog:
        runs = _runs(context, metadata, skips, _RUN_BYTES // 6)
        # The first records may be all that is wanted, so they are made only as they are taken,
        # and the next run is started beside them only if it costs no download.
        if not (opening := next(runs, None)):
            return
        first = rows(opening)
        if is_url(source.entry.path):
            yield from first
        for run in runs:
            ready: Iterable[MixedBatches]
            if run.size <= _RUN_BYTES:  # a large group has large pages
                ready = backlog.add(partial(_started, rows(run), _RUN_BYTES), _RUN_BYTES)
            else:
                ready = chain(backlog.drain(), [rows(run)])
            for batches in chain([first], ready):
                yield from batches
        for batches in chain([first], backlog.drain()):
            yield from batches


def _started(batches: MixedBatches, room: int) -> MixedBatches:
    """The same batches and error, of which about `room` bytes have been made already."""
    made: deque[Batch] = deque()
    error = None
    try:
        while room > 0 and (rows := next(batches, None)) is not None:
            made.append(rows)
            room -= rows.footprint
    except Exception as raised:
        error = raised

    def resumed() -> MixedBatches:
        while made:
            yield made.popleft()
        if error:
            raise error
        yield from batches

    return resumed()


def _batches(context: ReadContext, chunks: Chunks, run: _Run) -> Iterator[pa.RecordBatch]:
    with context.source.open() as file:
        groups = RowGroups(file, chunks)
        unit = context.header.detail.int96_unit
        is_small = run.size <= max(_RUN_BYTES, BUFFER_BYTES * groups.metadata.num_columns)
        reader = groups.reader(is_small, coerce_int96_timestamp_unit=unit)
        leaves = _leaves(reader, context.header)
        guard = Int96Guard(groups, leaves, unit, run.first_record)
        most = min(_RUN_BYTES, context.room // 2)
        for number in run.groups:
            group, found = groups.metadata.row_group(number), 0
            rows = groups.batch_rows(number, leaves, batch_size(context))
            quicker = groups.decompressed(number, leaves, most, coerce_int96_timestamp_unit=unit)
            batches = read_group(quicker or reader, 0 if quicker else number, leaves, rows)
            for batch in guard.checked(batches, number, rows):
                found += batch.num_rows
                yield batch
            if found != group.num_rows:  # pyarrow skips a page whose type it does not know
                cause = f"row group {number} declares {group.num_rows} records, but holds {found}"
                raise DataError(f"damaged Parquet file: {cause}")
            _advance(context, found)
