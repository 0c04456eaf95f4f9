"""Keeps flat batches in memory, for a stage that takes their records in another order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.columns import Columns, ColumnStore, Portions
from dscli.formats.arrow.batching import widened
from dscli.formats.arrow.flat import LABEL, FlatBatch, FlatTable
from dscli.formats.arrow.taking import Taker
from dscli.kernel import Buffer, Fault, Rows
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.settings import BATCH_BYTES
from dscli.storage.spans import origins_of

_LARGEST_SLAB = 32 << 20
_WINDOW = 1 << 15


class FlatStore(ColumnStore):
    def __init__(self, build: Callable[[Rows], pa.RecordBatch], first: FlatBatch) -> None:
        """`build` makes columns of rows of the first batch's type."""
        self._build, self._table, self._types = build, first.table, first.batch.schema.types
        self._slab, self._size = np.empty(0, np.uint8), 0

    def kept(self, batch: Rows | Columns) -> FlatBatch | None:
        flat = self._rebuilt(batch) if isinstance(batch, Rows) else batch
        if not isinstance(flat, FlatBatch) or flat.table.type != self._table.type:
            return None
        if flat.batch.schema.types != self._types:
            return None
        labels = self._room(flat.labels.nbytes).view(flat.labels.dtype)
        labels.view(np.uint8)[:] = flat.labels.view(np.uint8)
        return FlatBatch(flat.table, self._copied(flat.batch), labels, flat.first)

    def _rebuilt(self, rows: Rows) -> FlatBatch | None:
        """A file's short batches were packed at once."""
        try:
            batch = self._build(rows)
        except (Fault, TypeConflictError):
            return None
        origins = origins_of(rows)
        flat = FlatBatch(self._table, batch, self._table.labels(batch, origins[:, 1]))
        flat.labels["source"] = origins[:, 0]
        return flat if flat.rows().packed() == rows.packed() else None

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
        table = self._table
        if names is not None:
            table = table.of_type(table.type.with_fields({n: table.type.fields[n] for n in names}))
            batches = [_selected(each, table) for each in batches]
        labels = kernel.ChunkedColumns([(8 * LABEL.itemsize, False)])
        for each in batches:
            labels.add([(b"", b"", each.labels.data, 0)], len(each))
        return partial(_portions, table, Taker([each.batch for each in batches]), labels)


def _selected(flat: FlatBatch, table: FlatTable) -> FlatBatch:
    batch = flat.batch.select(list(table.type.fields))
    return FlatBatch(table, batch, table.labels(batch, flat.labels["index"]))


def _portions(
    table: FlatTable, take: Taker, all_labels: kernel.ChunkedColumns, positions: Buffer
) -> Iterator[Callable[[], FlatBatch]]:
    def taken(own: Any, labels: Any) -> FlatBatch:
        return FlatBatch(table, take(own.data), labels)

    numbers = np.frombuffer(positions, np.int64)
    for first in range(0, len(numbers), _WINDOW):
        window = numbers[first : first + _WINDOW]
        labels = np.frombuffer(all_labels.take(window.data)[0][2], LABEL)
        ends = labels["size"].cumsum() // widened(2 * BATCH_BYTES, len(table.type.children))
        cuts = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(window)]
        for part in map(slice, cuts, cuts[1:]):
            yield partial(taken, window[part], labels[part])
