"""Record batches of scalar columns, which can stand for their rows: packing them cannot fail."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.formats.arrow.arrow_types import storage_type
from dscli.formats.base import OpenOptions
from dscli.kernel import Rows
from dscli.runtime.dataclasses import dataclass
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.logical import of_arrow
from dscli.schema.types import NUMERIC, Type
from dscli.stream.columns import Columns, in_place_of_rows
from dscli.stream.stream import PAUSE

LEAST_ROWS = 256
"""Fewer are packed at once, since Python runs for each column of a batch."""
_TEXT = {
    pa.string().id: ("string", 4),
    pa.large_string().id: ("string", 8),
    pa.binary().id: ("bytes", 4),
    pa.large_binary().id: ("bytes", 8),
}
# What packing adds: see kernel/value/value.hpp.
_RECORD_BYTES, _MEMBER_BYTES, _TEXT_BYTES = 9, 5, 4
_ROW_BYTES = 16
"""A row's index and size."""

Packer = Callable[[pa.RecordBatch, int], Rows]
"""Given the index of the first row."""


def is_flat(schema: pa.Schema, columns_type: Type) -> bool:
    def is_scalar(stored: pa.DataType, leaf: Type) -> bool:
        if leaf.logical:
            return leaf.is_time and of_arrow(stored) == leaf.logical and not leaf.hint("numpy")
        if leaf.kind in NUMERIC:
            return bool(pa.types.is_primitive(stored) and stored == storage_type(leaf))
        return stored.id in _TEXT and _TEXT[stored.id][0] == leaf.kind

    return columns_type.kind == "struct" and all(
        map(is_scalar, schema.types, columns_type.fields.values())
    )


def is_small(batch: pa.RecordBatch) -> bool:
    """Whether a flat batch needs no cutting, which is quicker to tell than where to cut it."""
    names = sum(map(len, batch.schema.names)) + _MEMBER_BYTES * batch.num_columns
    size = batch.get_total_buffer_size() + batch.num_rows * (_RECORD_BYTES + names)
    return bool(size <= 2 * BATCH_BYTES)


class FlatTable:
    """What the batches of one file share."""

    def __init__(self, columns_type: Type, make_packer: Callable[[Type], Packer]) -> None:
        self.type = columns_type
        self._make_packer = make_packer
        self._packers: dict[tuple[str, ...] | None, tuple[list[int], Packer]] = {}
        names = "".join(columns_type.fields).encode()
        self._fixed = _RECORD_BYTES + len(names) + _MEMBER_BYTES * len(columns_type.children)
        """The bytes that each packed record has besides its cells."""

    def packed(self, batch: pa.RecordBatch, first: int, wanted: tuple[str, ...] | None) -> Rows:
        if wanted not in self._packers:
            wants, fields = OpenOptions(fields=wanted).wants, self.type.fields
            named = self.type.with_fields({name: fields[name] for name in filter(wants, fields)})
            positions = [at for at, name in enumerate(fields) if wants(name)]
            self._packers[wanted] = positions, self._make_packer(named)
        positions, pack = self._packers[wanted]
        return pack(batch.select(positions), first)

    def columns(self, batch: pa.RecordBatch, first: int) -> Rows:
        """Of a batch that was validated."""
        count, fixed = batch.num_rows, self._fixed
        if count < LEAST_ROWS:
            return self.packed(batch, first, None)
        sizes = np.zeros(count, np.int64)
        for array in batch.columns:
            if text := _TEXT.get(array.type.id):
                width = text[1]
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
            elif text:
                sizes += size
            else:
                fixed += size
        indexes = np.arange(first, first + count, dtype=np.int64)
        return in_place_of_rows(FlatBatch(self, batch, indexes, sizes + fixed))


@dataclass
class FlatBatch(Columns):
    table: FlatTable
    batch: pa.RecordBatch
    indexes: Any
    """Of the records in their file, rising."""
    sizes: Any
    """Of each record once packed. Files are cut by these, so that the form changes no byte."""

    def __post_init__(self) -> None:
        self.nbytes = int(self.sizes.sum())
        self.footprint = self.nbytes + _ROW_BYTES * len(self)

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, where: slice) -> "FlatBatch":
        indexes = np.ascontiguousarray(self.indexes[where])
        return FlatBatch(self.table, self.batch[where], indexes, self.sizes[where])

    def count_within(self, limit: int, overhead: int = 0) -> int:
        if self.nbytes + overhead * len(self) <= limit:
            return len(self)
        return int((self.sizes + overhead).cumsum().searchsorted(limit, "right"))

    @property
    def _is_consecutive(self) -> bool:
        return bool(self.indexes[-1] - self.indexes[0] == len(self) - 1)

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        if not self:
            return PAUSE
        paths = None if wanted is None else tuple(wanted)
        rows = self.table.packed(self.batch, int(self.indexes[0]), paths)
        return rows if self._is_consecutive else kernel.at_indexes(rows, self.indexes.data)

    def chosen(self, rows: Rows) -> Rows:
        if len(rows) in (0, len(self)):
            return in_place_of_rows(self) if rows else rows
        indexes = np.frombuffer(kernel.indexes_of(rows), np.int64)
        at = (
            indexes - self.indexes[0]
            if self._is_consecutive
            else self.indexes.searchsorted(indexes)
        )
        positions = pa.Array.from_buffers(pa.int64(), len(at), [None, pa.py_buffer(at)])
        kept = FlatBatch(self.table, self.batch.take(positions), indexes, self.sizes[at])
        return kept.rows() if len(kept) < LEAST_ROWS else in_place_of_rows(kept)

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
