"""Keeps Arrow batches in memory, for a stage that takes their records in another order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.columns import Batch, ColumnStore, Portions
from dscli.formats.arrow.batching import rows_within, widened
from dscli.formats.arrow.building import BatchBuilder
from dscli.formats.arrow.columns import LABEL, ArrowBatch, Layout
from dscli.formats.arrow.taking import Taker
from dscli.kernel import Buffer, Converter, Fault, Rows
from dscli.runtime.errors import DscliError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.nodes import conformer
from dscli.storage.spans import origins_of

_LARGEST_SLAB = 32 << 20
_WINDOW = 1 << 15


class ArrowStore(ColumnStore):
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

    numbers, size = np.frombuffer(positions, np.int64), widened(2 * BATCH_BYTES, layout.nodes)
    step = min(_WINDOW, rows_within(4 * size, layout.type))  # a null may be large in a column
    for first in range(0, len(numbers), step):
        window = numbers[first : first + step]
        labels = np.frombuffer(all_labels.take(window.data)[0][2], LABEL)
        cuts = [0, *(np.flatnonzero(np.diff(labels["size"].cumsum() // size)) + 1).tolist(), step]
        for part in map(slice, cuts, cuts[1:]):
            yield partial(taken, window[part], labels[part])
