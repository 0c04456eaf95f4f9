"""Record batches of scalar columns, which can stand for their rows: packing them cannot fail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.batch.columns import LEAST_ROWS, ColumnStore, StoredColumns
from dscli.formats.arrow.arrow_types import storage_type
from dscli.formats.arrow.taking import OFFSET_BYTES, Taker
from dscli.formats.base import OpenOptions
from dscli.kernel import Rows
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.logical import of_arrow
from dscli.schema.types import NUMERIC, Type

_LEAST_BYTES = 1 << 14
"""Smaller batches are packed too, since rows are joined before they go to the pool."""
_STRINGS = (pa.string(), pa.large_string())
# What packing adds: see kernel/value/value.hpp.
_RECORD_BYTES, _MEMBER_BYTES, _TEXT_BYTES = 9, 5, 4
LABEL = np.dtype([("index", "<u8"), ("source", "<u4"), ("size", "<u4")])
"""A record's origin, and its size once packed: see kernel/bindings/columns.cpp."""

Packer = Callable[[pa.RecordBatch, int], Rows]
"""Given the index of the first row."""


def is_flat(schema: pa.Schema, columns_type: Type) -> bool:
    def is_scalar(stored: pa.DataType, leaf: Type) -> bool:
        if leaf.logical:
            return leaf.is_time and of_arrow(stored) == leaf.logical and not leaf.hint("numpy")
        if leaf.kind in NUMERIC:
            return bool(pa.types.is_primitive(stored) and stored == storage_type(leaf))
        kind = "string" if stored in _STRINGS else "bytes"
        return stored.id in OFFSET_BYTES and leaf.kind == kind

    fields = columns_type.fields.values() if columns_type.kind == "struct" else ()
    return bool(fields) and all(map(is_scalar, schema.types, fields))


def is_small(batch: pa.RecordBatch) -> bool:
    """Whether a flat batch needs no cutting, which is quicker to tell than where to cut it."""
    names = sum(map(len, batch.schema.names)) + _MEMBER_BYTES * batch.num_columns
    size = batch.get_total_buffer_size() + batch.num_rows * (_RECORD_BYTES + names)
    return bool(size <= 2 * BATCH_BYTES)


class FlatTable:
    """What the batches of one file share."""

    def __init__(
        self,
        columns_type: Type,
        source: int,
        make_packer: Callable[[Type, int, bool], Packer],
        make_store: Callable[["FlatBatch"], ColumnStore],
    ) -> None:
        self.type, self._source = columns_type, source
        self._make_packer, self.make_store = make_packer, make_store
        self._others: dict[Type, FlatTable] = {}
        self._packers: dict[tuple[str, ...] | None, tuple[list[int], Packer]] = {}
        names = "".join(columns_type.fields).encode()
        self._fixed = _RECORD_BYTES + len(names) + _MEMBER_BYTES * len(columns_type.children)
        """The bytes that each packed record has besides its cells."""

    def of_type(self, other: Type) -> "FlatTable":
        if other not in self._others:
            self._others[other] = FlatTable(other, self._source, self._make_packer, self.make_store)
        return self._others[other]

    def packed(self, batch: pa.RecordBatch, first: int, wanted: tuple[str, ...] | None) -> Rows:
        if wanted not in self._packers:
            wants, fields = OpenOptions(fields=wanted).wants, self.type.fields
            named = self.type.with_fields({name: fields[name] for name in filter(wants, fields)})
            positions = [at for at, name in enumerate(fields) if wants(name)]
            self._packers[wanted] = positions, self._make_packer(named, self._source, False)
        positions, pack = self._packers[wanted]
        return pack(batch.select(positions), first)

    @cached_property
    def printed(self) -> Packer:
        """It gives lines of JSON."""
        return self._make_packer(self.type, self._source, True)

    def columns(self, batch: pa.RecordBatch, first: int) -> Rows:
        """Of a batch that was validated."""
        if batch.num_rows < LEAST_ROWS or batch.get_total_buffer_size() < _LEAST_BYTES:
            return self.packed(batch, first, None)
        labels = self.labels(batch, np.arange(first, first + batch.num_rows))
        return FlatBatch(self, batch, labels, first)

    def labels(self, batch: pa.RecordBatch, indexes: Any) -> Any:
        count, fixed = batch.num_rows, self._fixed
        sizes = np.zeros(count, np.int64)
        for array in batch.columns:
            if width := OFFSET_BYTES.get(array.type.id):
                ends = np.frombuffer(
                    array.buffers()[1], f"i{width}", count + 1, width * array.offset
                )
                size: Any = _TEXT_BYTES + np.subtract(ends[1:], ends[:-1], dtype=np.int64)
            else:
                size = max(1, array.type.bit_width // 8)
            if array.null_count:
                bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
                skip = array.offset % 8
                valid = np.unpackbits(bits, count=skip + count, bitorder="little")[skip:]
                sizes += valid * size
            elif width:
                sizes += size
            else:
                fixed += size
        labels = np.empty(count, LABEL)
        labels["index"], labels["source"], labels["size"] = indexes, self._source, sizes + fixed
        return labels


@dataclass
class FlatBatch(StoredColumns):
    """It has the `nbytes` and `count_within` of its rows, so that files are cut as they are."""

    table: FlatTable
    batch: pa.RecordBatch
    labels: Any
    first: int | None = None
    """If its records follow each other in the table's file, the index of the first."""

    def __post_init__(self) -> None:
        self.nbytes = int(self.labels["size"].sum())
        self.footprint = self.nbytes + self.labels.nbytes

    @property
    def stored_size(self) -> int:
        return int(self.batch.get_total_buffer_size() + self.labels.nbytes)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, where: slice) -> "FlatBatch":
        start, stop, step = where.indices(len(self))
        if (start, stop, step) == (0, len(self), 1):
            return self
        first = self.first + start if self.first is not None and step == 1 else None
        labels = np.ascontiguousarray(self.labels[where])
        return FlatBatch(self.table, self.batch[where], labels, first)

    def count_within(self, limit: int, overhead: int = 0) -> int:
        if self.nbytes + overhead * len(self) <= limit:
            return len(self)
        sizes = self.labels["size"].astype(np.int64) + overhead
        return int(sizes.cumsum().searchsorted(limit, "right"))

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        if not self:
            return PAUSE
        paths = None if wanted is None else tuple(wanted)
        return self._labelled(self.table.packed(self.batch, self.first or 0, paths))

    def json_lines(self) -> Rows:
        return self._labelled(self.table.printed(self.batch, self.first or 0))

    def _labelled(self, rows: Rows) -> Rows:
        return kernel.with_labels(rows, self.labels.data) if self.first is None else rows

    def chosen(self, rows: Rows) -> Rows:
        if len(rows) in (0, len(self)):
            return (self) if rows else rows
        positions = kernel.positions_among(rows, self.labels.data)
        labels = self.labels.take(np.frombuffer(positions, np.int64))
        kept = FlatBatch(self.table, Taker([self.batch])(positions), labels)
        return kept.rows() if len(kept) < LEAST_ROWS else (kept)

    def store(self) -> ColumnStore:
        return self.table.make_store(self)

    def beside(self, other: "FlatBatch") -> "FlatBatch":
        own = self.table.type
        both = own.with_fields({**own.fields, **other.table.type.fields})
        batch = pa.RecordBatch.from_arrays(
            self.batch.columns + other.batch.columns, list(both.fields)
        )
        labels = self.labels.view(np.uint8).copy().view(LABEL)  # numpy would copy field by field
        labels["size"] += other.labels["size"] - _RECORD_BYTES
        return FlatBatch(self.table.of_type(both), batch, labels, self.first)

    def is_as_built(self, schema: Type, built: pa.Schema) -> bool:
        """Whether packing, conforming to `schema` and building columns would change nothing."""
        return (
            [name for name, _ in schema.children] == self.batch.schema.names
            and self.batch.schema.types == built.types
            and all(
                (leaf.kind, leaf.logical) == (own.kind, own.logical)
                and not leaf.stores_nat
                and (leaf.optional or not array.null_count)
                for (_, leaf), (_, own), array in zip(
                    schema.children, self.table.type.children, self.batch.columns, strict=True
                )
            )
        )
