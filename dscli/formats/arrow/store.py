"""Keeps Arrow batches in memory, for a stage that takes their records in another order.

pyarrow joins the chunks of a table at each `take`. So batches are joined into a few large chunks
as they come, and each chunk is taken from on its own.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dscli.batch.columns import Batch, ColumnStore, Portions
from dscli.formats.arrow.batching import rows_within, widened
from dscli.formats.arrow.building import BatchBuilder
from dscli.formats.arrow.columns import LABEL, ArrowBatch, Layout
from dscli.kernel import Buffer, Converter, Fault, Rows
from dscli.runtime.errors import DscliError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.nodes import conformer
from dscli.storage.spans import origins_of

_LARGEST_CHUNK = 1 << 30
"""Offsets may have 32 bits."""
_WINDOW = 1 << 15


class ArrowStore(ColumnStore):
    def __init__(self, layout: Layout, schema: pa.Schema, chunk_bytes: int) -> None:
        self._layout, self._schema = layout, schema
        self._chunk_bytes = min(chunk_bytes, _LARGEST_CHUNK)
        self._chunks: list[pa.RecordBatch] = []
        self._waiting: list[ArrowBatch] = []
        self._waiting_bytes = 0

    def kept(self, batch: Batch) -> ArrowBatch | None:
        own = self._rebuilt(batch) if isinstance(batch, Rows) else batch
        if not isinstance(own, ArrowBatch) or own.layout.type != self._layout.type:
            return None
        own = own.measured().copy()
        if own.batch.schema != self._schema:  # text may have offsets of another width
            own.batch = own.batch.cast(self._schema)
        if self._waiting_bytes >= self._chunk_bytes:
            self._join_waiting()
        self._waiting.append(own)
        self._waiting_bytes += max(own.nbytes, own.stored_size)
        return own

    @cached_property
    def _rebuilders(self) -> tuple[Converter, BatchBuilder]:
        return conformer(self._layout.type), BatchBuilder(self._layout.type)

    def _rebuilt(self, rows: Rows) -> ArrowBatch | None:
        """A file's short batches were packed at once."""
        try:
            conform, build = self._rebuilders
            batch = self._layout.plain(build(conform(rows))).cast(self._schema)
        except (Fault, DscliError, pa.ArrowException):
            return None
        labels, origins = np.empty(len(rows), LABEL), origins_of(rows)
        labels["source"], labels["index"] = origins[:, 0], origins[:, 1]
        rebuilt = ArrowBatch(self._layout, batch, labels)
        return rebuilt if rebuilt.rows().packed() == rows.packed() else None

    def _join_waiting(self) -> None:
        """The batches that were kept become slices of the chunk."""
        self._chunks.append(rest := pa.concat_batches([each.batch for each in self._waiting]))
        for each in self._waiting:
            each.batch, rest = rest[: len(each)], rest[len(each) :]
        self._waiting, self._waiting_bytes = [], 0

    def portions(self, batches: Sequence[Any], names: Sequence[str] | None = None) -> Portions:
        if self._waiting:
            self._join_waiting()
        layout, chunks = self._layout, self._chunks
        if names is not None:
            layout, chunks = layout.part(names), [chunk.select(names) for chunk in chunks]
            batches = [each.only(names).measured() for each in batches]
        labels = np.concatenate([each.labels.view(np.uint8) for each in batches]).view(LABEL)
        return partial(_portions, layout, chunks, labels)


def _taken(chunks: Sequence[pa.RecordBatch], positions: Any) -> pa.RecordBatch:
    if len(chunks) == 1:
        return chunks[0].take(positions)
    order, starts = positions.argsort(), np.cumsum([0, *map(len, chunks)])
    runs = np.split(rising := positions[order], rising.searchsorted(starts[1:-1]))
    parts = zip(chunks, runs, starts, strict=False)
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    joined = pa.concat_batches([chunk.take(run - start) for chunk, run, start in parts if len(run)])
    return joined.take(back)


def _portions(
    layout: Layout, chunks: Sequence[pa.RecordBatch], all_labels: Any, positions: Buffer
) -> Iterator[Callable[[], ArrowBatch]]:
    def taken(own: Any, labels: Any) -> ArrowBatch:
        return ArrowBatch(layout, _taken(chunks, own), labels, is_measured=True)

    numbers, size = np.frombuffer(positions, np.int64), widened(2 * BATCH_BYTES, layout.nodes)
    step = min(_WINDOW, rows_within(4 * size, layout.type))  # a null may be large in a column
    for first in range(0, len(numbers), step):
        labels = all_labels.take(window := numbers[first : first + step])
        cuts = [0, *(np.flatnonzero(np.diff(labels["size"].cumsum() // size)) + 1).tolist(), step]
        for part in map(slice, cuts, cuts[1:]):
            yield partial(taken, window[part], labels[part])
