"""Writes Parquet, encoding several row groups at once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby, islice
from math import isqrt
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dscli.batch.columns import Batch, Columns, as_rows
from dscli.batch.steps import ColumnStep, Step
from dscli.formats.arrow.annotations import with_utc_flags
from dscli.formats.arrow.batching import OFFSET_BYTES, Blocks, offsets_in, rows_within, widened
from dscli.formats.arrow.building import retyped
from dscli.formats.arrow.columns import ArrowBatch, Layout
from dscli.formats.arrow.huggingface import FeatureBuilder
from dscli.formats.arrow.packing import valid_flags
from dscli.formats.arrow.parquet_types import Footer, storable
from dscli.formats.arrow.row_groups import leaves_of
from dscli.formats.arrow.stitching import MAGIC, GroupFile, Stitcher
from dscli.formats.arrow.taking import Taker
from dscli.formats.base import EncodeOptions, Encoding
from dscli.kernel import KeyTable, Rows, join_rows, key_by_rows, rows_from_offsets
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import Backlog
from dscli.schema.nodes import conformer, only_checks
from dscli.schema.types import Type
from dscli.storage.base import Output

_ROW_GROUP_BYTES = 16 << 20
_CHUNK_BYTES = 16 << 10
"""For each of very many columns, since each has its own pages and statistics in every group."""
_SPARSE_GROUP_BYTES = 64 << 20
"""As columns. Smaller groups would save nothing: the footer holds each column of each."""
_BACKLOG_BYTES = 128 << 20
_SAMPLE = 2048


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    for node in islice(schema.walk(), 1, None):
        if node.kind == "struct" and not node.children:
            raise TypeConflictError("Parquet cannot hold an empty object; use --cast F=json")
    builder = FeatureBuilder(stored := storable(schema))
    convert = stream.codec.decoder().then(conformer(schema, json_as_text=True))
    # A group is in memory several times over while it is written.
    memory, threads = stream.settings.memory, stream.settings.threads
    wanted = max(_ROW_GROUP_BYTES, _CHUNK_BYTES * sum(1 for _ in schema.walk()))
    size = min(wanted, max(BATCH_BYTES, memory // 8))
    most_rows = rows_within(max(_SPARSE_GROUP_BYTES, memory // 16), stored)
    room = min(_BACKLOG_BYTES, memory // 4) // max(1, len(stream.parts))
    footer, encode = Footer(schema, stream.ordered), _GroupEncoder(builder.schema)

    def open_sink(output: Output, count: int | None) -> _ParquetSink:
        blocks = Blocks[Batch](size, most_rows)
        backlog = Backlog[GroupFile]("encode", threads, room)
        return _ParquetSink(output, blocks, builder, encode, backlog, footer)

    step = ColumnStep(convert, partial(_converted, Layout(schema), builder, convert))
    return Encoding(step, open_sink)


@dataclass
class _Encodable(Columns):
    """Columns that conform as they are, and their arrays in the file's types."""

    columns: ArrowBatch
    """They are measured, so that files and row groups are cut where rows would be."""
    batch: pa.RecordBatch

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, where: slice) -> "_Encodable":
        return _Encodable(self.columns[where], self.batch[where])

    def count_within(self, limit: int, overhead: int = 0) -> int:
        return self.columns.count_within(limit, overhead)

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        return self.columns.rows()

    def chosen(self, rows: Rows) -> Rows:
        return rows


def _converted(layout: Layout, builder: FeatureBuilder, convert: Step, given: Columns) -> Batch:
    """What the sink takes for columns. Whatever may change or fail is left to rows."""
    stored, columns = builder.plain.schema, given
    if isinstance(given, ArrowBatch) and given.is_run:
        columns = replace(given, batch=_on_its_own(given.batch))
    elif (built := given.built(layout.type)) and only_checks(layout.type):
        columns = ArrowBatch.of(layout, builder.plain.of_columns(built), 0, 0)
    if isinstance(columns, ArrowBatch) and [*columns.layout.fields] == [*layout.type.fields]:
        own, nodes = columns.layout.fields.values(), layout.fields.values()
        with suppress(ValueError, pa.ArrowException):
            arrays = list(map(retyped, columns.batch.columns, own, nodes, stored.types))
            batch = builder.with_features(pa.RecordBatch.from_arrays(arrays, schema=stored))
            return _Encodable(columns.measured(), batch)
    return convert(given.rows())


def _on_its_own(batch: pa.RecordBatch) -> pa.RecordBatch:
    """As it was read, it may keep other rows alive, or in Arrow IPC other columns."""
    buffers = (buffer for column in batch.columns for buffer in column.buffers() if buffer)
    is_whole = batch.get_total_buffer_size() <= 1.25 * batch.nbytes
    is_alone = is_whole and all(buffer.parent is None for buffer in buffers)
    return batch if is_alone else pa.concat_batches([batch])


def _has_many_values(leaf: pa.Array) -> bool:
    """Whether over a quarter seem distinct. A dictionary then takes twice as long, to no gain."""
    if len(leaf) < 4 * _SAMPLE or 2 * leaf.null_count > len(leaf):
        return False
    if not (is_text := leaf.type.id in OFFSET_BYTES) and leaf.type.bit_width <= 16:
        return False  # Parquet stores it in four bytes
    count = min(_SAMPLE, 4 * isqrt(len(leaf)))  # some thirty repeat if a quarter are distinct
    # Steps of the golden ratio, which meet no row twice, and no period in the data.
    spread = np.arange(count) * 0.6180339887498949 % 1
    rows = (spread * len(leaf)).astype(np.int64)
    (sample,) = Taker([[leaf]])(rows[valid_flags(leaf)[rows] == 1] if leaf.null_count else rows)
    ends = offsets_in(sample) if is_text else np.arange(len(sample) + 1) * sample.type.byte_width
    cells = rows_from_offsets(sample.buffers()[-1], ends.data, 0, 0)
    times = np.bincount(np.frombuffer(KeyTable().add(key_by_rows(cells, cells)), np.int64))
    seen = np.bincount(times, minlength=3)  # how many values were seen so many times
    distinct = len(times) + seen[1] * (seen[1] - 1) / (2 * seen[2] + 2)  # the Chao1 estimator
    return bool(4 * distinct > len(leaf) - leaf.null_count)


class _GroupEncoder:
    """Makes a file of one row group, on any thread."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._paths = cache(self._leaf_paths)

    def _leaf_paths(self) -> list[str]:
        return [leaf.path for leaf in pq.read_metadata(pa.BufferReader(self(None))).schema]

    def __call__(
        self,
        batch: pa.RecordBatch | None,
        step: int = 1,
        tags: dict[bytes, bytes] | None = None,
    ) -> memoryview:
        leaves = [leaf for column in batch.columns for leaf in leaves_of(column)] if batch else []
        plain = list(map(_has_many_values, leaves))
        file = pa.BufferOutputStream()
        with pq.ParquetWriter(
            file,
            self._schema,
            use_dictionary=not any(plain)
            or [path for path, is_plain in zip(self._paths(), plain, strict=True) if not is_plain],
            write_page_checksum=True,
            write_page_index=False,
            store_schema=False,
        ) as writer:
            if batch:
                chunks = [batch.slice(start, step) for start in range(0, len(batch), step)]
                writer.write_table(pa.Table.from_batches(chunks), row_group_size=len(batch))
            if tags:
                writer.add_key_value_metadata(tags)
        return memoryview(file.getvalue()).cast("B")


@dataclass
class _ParquetSink:
    _output: Output
    _blocks: Blocks[Batch]
    _build: FeatureBuilder
    _encode: _GroupEncoder
    _backlog: Backlog[GroupFile]
    _footer: Footer
    _stitcher: Stitcher | None = None

    def write(self, rows: Batch) -> None:
        if rows and not self._build.schema.names:
            raise TypeConflictError("Parquet cannot hold records that have no fields")
        for block in self._blocks.add(rows):
            if not self._stitcher:
                self._stitcher = Stitcher()
                self._output.write(MAGIC)
            batch, step = self._columns(block)
            del block
            work = partial(self._group_file, batch, step)
            for part in self._backlog.add(work, 2 * batch.get_total_buffer_size()):
                self._output.write(self._stitcher.add(part))

    def _columns(self, block: list[Batch]) -> tuple[pa.RecordBatch, int]:
        """Not on the pool, since an error about a value must come before any about a later one."""
        batches = []
        for kind, run in groupby(block, type):
            if kind is Rows:
                batches.append(self._build(join_rows(map(as_rows, run))))
            else:
                batches += (each.batch for each in cast(Iterable[_Encodable], run))
        # Joining also drops the items outside a slice, which would count among a leaf's values.
        batch = batches[0] if kind is Rows and len(batches) == 1 else pa.concat_batches(batches)
        self._footer = self._footer.after(batch)
        # pyarrow widens a whole chunk at once, and ends a page only after 1,024 of its values.
        size = widened(BATCH_BYTES, batch.num_columns)
        return batch, max(1, size * len(batch) // (sum(rows.nbytes for rows in block) + 1))

    def _group_file(self, batch: pa.RecordBatch, step: int) -> GroupFile:
        return GroupFile(self._encode(batch, step))

    def finish(self) -> None:
        batch, step = next(map(self._columns, self._blocks.flush()), (None, 1))
        file = with_utc_flags(self._encode(batch, step, self._footer.tags()), self._footer.schema)
        if not self._stitcher:
            self._output.write(file)
            return
        last = GroupFile(file)
        for part in (*self._backlog.drain(), last):
            self._output.write(self._stitcher.add(part))
        self._output.write(self._stitcher.ending(last))
