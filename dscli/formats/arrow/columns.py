"""Arrow record batches that stand for their rows, until a step needs those."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import is_
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import PAUSE, MixedBatches, rows_before_error
from dscli.batch.columns import LEAST_ROWS, Batch, ColumnStore, Portions, StoredColumns
from dscli.formats.arrow.batching import LARGE_BATCH_BYTES, rows_within, sized_slices, widened
from dscli.formats.arrow.building import BatchBuilder
from dscli.formats.arrow.packing import (
    HOLLOW,
    Column,
    flatten,
    growth,
    hollow,
    is_plain_leaf,
    packed_sizes,
    plain,
)
from dscli.formats.arrow.taking import Taker
from dscli.formats.arrow.validation import validate_batch
from dscli.formats.base import OpenOptions
from dscli.kernel import Buffer, Converter, Fault, Rows
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.logical import of_arrow
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.types import Type
from dscli.storage.spans import origins_of

_LARGEST_SLAB = 32 << 20
_WINDOW = 1 << 15
_LEAST_BYTES = 1 << 14
"""Smaller batches are packed at once, since rows are joined before they go to the pool."""
LABEL = np.dtype([("index", "<u8"), ("source", "<u4"), ("size", "<u4")])
"""A record's origin, and its size once packed: see kernel/bindings/columns.cpp."""


class Layout:
    """What batches of one type share."""

    def __init__(self, columns_type: Type) -> None:
        self.type, self.fields = columns_type, columns_type.as_record().fields
        self.nodes = sum(1 for _ in columns_type.walk())
        self.overhead = 9 + sum(5 + len(name) for name in self.fields)
        """About the bytes that a packed record has besides its cells."""
        self._node = plain_node(columns_type)
        self._parts: dict[tuple[str, ...], Layout] = {}
        self._joins: dict[Layout, Layout] = {}
        self._hollows: dict[str, Layout] = {}

    def part(self, names: Iterable[str]) -> "Layout":
        if (names := tuple(names)) not in self._parts:
            self._parts[names] = Layout(self.type.with_fields({n: self.fields[n] for n in names}))
        return self._parts[names]

    def beside(self, other: "Layout") -> "Layout":
        if other not in self._joins:
            self._joins[other] = Layout(self.type.with_fields({**self.fields, **other.fields}))
        return self._joins[other]

    def hollowed(self, name: str) -> "Layout":
        if name not in self._hollows:
            field = self.fields[name].with_item(HOLLOW)
            self._hollows[name] = Layout(self.type.with_fields({**self.fields, name: field}))
        return self._hollows[name]

    def batch(self, arrays: list[pa.Array]) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(arrays, list(self.fields))

    def plain(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = list(map(plain, given := batch.columns, self.fields.values()))
        return batch if all(map(is_, arrays, given)) else self.batch(arrays)

    def flatten(self, batch: pa.RecordBatch) -> Iterator[Column]:
        if not self.type.is_bare:
            yield b"", b"", b""
        for name, field in self.fields.items():
            yield from flatten(batch.column(name), field)

    def pack(self, batch: pa.RecordBatch, source: int, index: int, as_json: bool = False) -> Rows:
        columns = list(self.flatten(batch))
        return kernel.from_columns(columns, self._node, len(batch), source, index, as_json)

    def is_worth_keeping(self, batch: pa.RecordBatch) -> bool:
        """Python runs for each column of a batch, so it must have many rows or large values."""
        least = _LEAST_BYTES if len(batch) >= LEAST_ROWS else _LEAST_BYTES * self.nodes
        return bool(batch.get_total_buffer_size() > least)


@dataclass
class ArrowBatch(StoredColumns):
    """Its arrays are `plain`, and packing them cannot fail."""

    layout: Layout
    batch: pa.RecordBatch
    labels: Any
    is_run: bool = False
    """Its records follow each other in one file."""
    is_measured: bool = False
    """Its labels have their sizes."""

    @classmethod
    def of(cls, layout: Layout, batch: pa.RecordBatch, source: int, index: int) -> "ArrowBatch":
        labels = np.empty(len(batch), LABEL)
        labels["index"], labels["source"] = np.arange(index, index + len(batch)), source
        return cls(layout, batch, labels, is_run=True)

    def measured(self) -> "ArrowBatch":
        if self.is_measured:
            return self
        labels = self.labels.view(np.uint8).copy().view(LABEL)  # numpy would copy field by field
        columns = self.layout.flatten(self.batch)
        labels["size"] = packed_sizes(columns, self.layout.type, len(self))[0]
        return replace(self, labels=labels, is_measured=True)

    @cached_property
    def nbytes(self) -> int:
        """Exact once it is `measured`."""
        if self.is_measured:
            return int(self.labels["size"].sum())
        return int(self.batch.nbytes + self.layout.overhead * len(self))

    @property
    def stored_size(self) -> int:
        return int(self.batch.get_total_buffer_size() + self.labels.nbytes)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, where: slice) -> "ArrowBatch":
        if (span := range(len(self))[where]) == range(len(self)):
            return self
        labels, is_run = np.ascontiguousarray(self.labels[where]), self.is_run and span.step == 1
        return replace(self, batch=self.batch[where], labels=labels, is_run=is_run)

    def count_within(self, limit: int, overhead: int = 0) -> int:
        if (exact := self.measured()).nbytes + overhead * len(self) <= limit:
            return len(self)
        sizes = exact.labels["size"].astype(np.int64) + overhead
        return int(sizes.cumsum().searchsorted(limit, "right"))

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        if wanted is None:
            return self._packed(self.layout)
        wants = OpenOptions(fields=tuple(wanted)).wants
        return self._packed(self.layout.part(filter(wants, self.layout.fields)))

    def json_lines(self) -> Rows:
        try:
            return self._packed(self.layout, as_json=True)
        except Fault:
            return super().json_lines()  # it fails again, at the record's own origin

    def _packed(self, layout: Layout, as_json: bool = False) -> Rows:
        if not self:
            return PAUSE
        index, source, _ = self.labels[0].item()
        rows = layout.pack(self.batch, source, index, as_json)
        return rows if self.is_run else kernel.with_labels(rows, self.labels.data)

    def chosen(self, rows: Rows) -> Batch:
        if len(rows) in (0, len(self)):
            return self if rows else rows
        positions = np.frombuffer(kernel.positions_among(rows, self.labels.data), np.int64)
        batch = self.layout.batch(Taker([[array] for array in self.batch.columns])(positions))
        labels = self.labels.take(positions)
        return replace(self, batch=batch, labels=labels, is_run=False).or_rows()

    def hollowed(self, names: Sequence[str]) -> "ArrowBatch":
        batch, layout = self.batch, self.layout
        for name in names:
            at = batch.schema.get_field_index(name)
            if at >= 0 and pa.types.is_large_list((lists := batch.column(at)).type):
                batch, layout = batch.set_column(at, name, hollow(lists)), layout.hollowed(name)
        return ArrowBatch(layout, batch, self.labels, self.is_run)

    def selected(self, names: Sequence[str]) -> Batch:
        return self.only([name for name in self.layout.fields if name in names]).or_rows()

    def only(self, names: Sequence[str]) -> "ArrowBatch":
        return ArrowBatch(
            self.layout.part(names), self.batch.select(names), self.labels, self.is_run
        )

    def or_rows(self) -> Batch:
        return self if self.layout.is_worth_keeping(self.batch) else self.rows()

    def store(self) -> ColumnStore:
        return ArrowStore(self.layout, self.batch.schema.types)

    def beside(self, other: "ArrowBatch") -> "ArrowBatch":
        both = self.layout.beside(other.layout)
        batch = both.batch(self.batch.columns + other.batch.columns)
        return ArrowBatch(both, batch, self.labels, self.is_run)


class ArrowStore(ColumnStore):
    """Keeps batches in memory, for a stage that takes their records in another order."""

    def __init__(self, layout: Layout, types: list[pa.DataType]) -> None:
        self._layout, self._schema = layout, pa.schema(zip(layout.fields, types, strict=True))
        self._slab, self._size = np.empty(0, np.uint8), 0

    def kept(self, batch: Batch) -> ArrowBatch | None:
        try:
            own = self._rebuilt(batch) if isinstance(batch, Rows) else batch
            if not isinstance(own, ArrowBatch) or own.layout.type != self._layout.type:
                return None
            is_alike = own.batch.schema.types == self._schema.types  # offsets have two widths
            copy = self._copied(own.batch if is_alike else own.batch.cast(self._schema))
        except (Fault, DscliError, pa.ArrowException):  # Arrow IPC cannot nest as deep as Parquet
            return None
        labels = self._room(own.labels.nbytes)
        labels[:] = own.measured().labels.view(np.uint8)
        return replace(own, batch=copy, labels=labels.view(LABEL), is_measured=True)

    @cached_property
    def _rebuilders(self) -> tuple[Converter, BatchBuilder]:
        return conformer(self._layout.type), BatchBuilder(self._layout.type)

    def _rebuilt(self, rows: Rows) -> ArrowBatch | None:
        """A file's short batches were packed at once."""
        conform, build = self._rebuilders
        batch = self._layout.plain(build(conform(rows)))
        labels, origins = np.empty(len(rows), LABEL), origins_of(rows)
        labels["source"], labels["index"] = origins[:, 0], origins[:, 1]
        rebuilt = ArrowBatch(self._layout, batch, labels)
        return rebuilt if rebuilt.rows().packed() == rows.packed() else None

    def _room(self, size: int) -> Any:
        """For large slabs numpy asks for huge pages, in which scattered cells are found sooner."""
        if size > len(self._slab):
            self._slab = np.empty(max(size, min(self._size, _LARGEST_SLAB)), np.uint8)
        room, self._slab = self._slab[:size], self._slab[size:]
        self._size += size
        return room

    def _copied(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A slice would keep all of its parent alive."""
        with pa.ipc.new_stream(measure := pa.MockOutputStream(), batch.schema) as writer:
            writer.write_batch(batch)
        own = pa.py_buffer(self._room(measure.size()))
        with pa.ipc.new_stream(pa.FixedSizeBufferWriter(own), batch.schema) as writer:
            writer.write_batch(batch)
        return pa.ipc.open_stream(own).read_next_batch()

    def portions(self, batches: Sequence[Any], names: Sequence[str] | None = None) -> Portions:
        if names is not None:
            batches = [each.only(names).measured() for each in batches]
        labels = kernel.ChunkedColumns([(8 * LABEL.itemsize, False)])
        for each in batches:
            labels.add([(b"", b"", each.labels.data, 0)], len(each))
        take = Taker(list(zip(*(each.batch.columns for each in batches), strict=True)))
        return partial(_portions, batches[0].layout, take, labels)


def _portions(
    layout: Layout, take: Taker, all_labels: kernel.ChunkedColumns, positions: Buffer
) -> Iterator[Callable[[], ArrowBatch]]:
    def taken(own: Any, labels: Any) -> ArrowBatch:
        return ArrowBatch(layout, layout.batch(take(own)), labels, is_measured=True)

    numbers, size = np.frombuffer(positions, np.int64), widened(LARGE_BATCH_BYTES, layout.nodes)
    step = min(_WINDOW, rows_within(2 * size, layout.type))  # a null may be large in a column
    for first in range(0, len(numbers), step):
        window = numbers[first : first + step]
        labels = np.frombuffer(all_labels.take(window.data)[0][2], LABEL)
        cuts = [0, *(np.flatnonzero(np.diff(labels["size"].cumsum() // size)) + 1).tolist(), step]
        for part in map(slice, cuts, cuts[1:]):
            yield partial(taken, window[part], labels[part])


def _is_scalar(stored: pa.DataType, leaf: Type) -> bool:
    if leaf.logical:  # a change of unit may fail, which is told of its slice's first record
        return leaf.is_time and of_arrow(stored) == leaf.logical and not leaf.hint("numpy")
    return is_plain_leaf(stored, leaf)


def to_values(
    batches: Iterable[pa.RecordBatch],
    columns_type: Type,
    source: int,
    index: int = 0,
    size: int = BATCH_BYTES,
) -> MixedBatches:
    """A batch of records that is sure to pack is left for a later step."""
    layout, most = Layout(columns_type), 2**32 // growth(columns_type)
    # The kernel refuses text that is no JSON, and a record of 4 GiB.
    has_json = any(node.kind == "json" for node in columns_type.walk())
    stays = bool(columns_type.fields) and not has_json
    is_flat: bool | None = None
    for whole in batches:
        try:
            validate_batch(whole)
        except pa.ArrowException as error:
            raise DataError(
                f"an Arrow column is damaged ({error})", place=f"record {index}"
            ) from None
        if is_flat is None:
            is_flat = stays and all(map(_is_scalar, whole.schema.types, layout.fields.values()))
        # That scalars need no cutting is quicker to tell than where to cut them.
        packed = whole.get_total_buffer_size() + len(whole) * layout.overhead
        is_small = is_flat and packed <= 2 * widened(size, layout.nodes)
        for part, largest in [(whole, 0)] if is_small else sized_slices(whole, size):
            batch = layout.plain(part)
            if stays and largest < most and layout.is_worth_keeping(batch):
                yield ArrowBatch.of(layout, batch, source, index)
            else:
                yield from rows_before_error(layout.pack, batch, source, index)
            index += len(batch)
