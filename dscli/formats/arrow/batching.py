"""Where record batches are cut, so that each is small both as columns and as rows."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from dscli.batch.columns import Batch
from dscli.formats.arrow.arrow_types import physical
from dscli.kernel import Rows
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.schema.types import NUMERIC, Type

OFFSET_BYTES = {
    **dict.fromkeys((pa.string().id, pa.binary().id), 4),
    **dict.fromkeys((pa.large_string().id, pa.large_binary().id), 8),
}
"""For the types of text."""
Each = TypeVar("Each", Rows, Batch)
_ROW_OVERHEAD = 32
_CELL = 9
"""A number or an offset, and its flag."""
LARGE_BATCH_BYTES = 4 * BATCH_BYTES
"""For columns, if memory allows. Python takes several times as long over them as over rows."""

if "JE_ARROW_MALLOC_CONF" in os.environ:  # the command line has set it up
    with suppress(NotImplementedError):
        pa.set_memory_pool(pa.jemalloc_memory_pool())


def widened(size: int, columns: int) -> int:
    """The size for a batch of that many columns. Python runs once for each column of each batch."""
    return max(size, min(size, BATCH_BYTES) * columns // 256)


def offsets_in(array: pa.Array) -> Any:
    """Of text or lists, as int64. pyarrow's `to_numpy` would import pandas."""
    if not len(array):
        return np.zeros(1, np.int64)
    width = OFFSET_BYTES.get(array.type.id, 8 if pa.types.is_large_list(array.type) else 4)
    offsets = np.frombuffer(array.buffers()[1], f"i{width}", len(array) + 1, width * array.offset)
    return offsets.astype(np.int64, copy=False)


def sized_slices(
    batch: pa.RecordBatch, size: int = BATCH_BYTES
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Of a batch that was validated, each with about the most bytes that one of its rows has.

    A long value may be stored once, and stand in every row.
    """
    most, size = size // _ROW_OVERHEAD, widened(size, batch.num_columns)
    for first in range(0, batch.num_rows, most):
        window = batch.slice(first, most) if batch.num_rows > most else batch
        sizes = _ROW_OVERHEAD + sum(map(_sizes, window.columns))
        if (largest := int(np.max(sizes))) * window.num_rows <= size:
            yield window, largest
            continue
        ends = np.cumsum(np.broadcast_to(sizes, window.num_rows))
        share = ends[-1] // max(1, round(ends[-1] / size)) + 1
        cuts = (np.flatnonzero(np.diff(ends // share)) + 1).tolist()
        for start, stop in zip([0, *cuts], [*cuts, window.num_rows], strict=True):
            yield window.slice(start, stop - start) if cuts else window, largest


def _sizes(array: pa.Array) -> Any:
    """About how many bytes each item has once decoded: an array, or one number for all."""
    stored = array.type
    if not len(array):
        return 0
    if isinstance(array, pa.ExtensionArray):
        return _sizes(array.storage)
    if stored.id in OFFSET_BYTES:
        return _CELL + np.diff(offsets_in(array))
    if isinstance(array, pa.StringViewArray | pa.BinaryViewArray):
        lengths = np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset)
        return _CELL + np.where(array.is_valid(), lengths[::4], 0).astype(np.int64)
    if isinstance(array, pa.DictionaryArray):
        return _picked(_sizes(array.dictionary), array.indices.fill_null(0).to_numpy())
    if isinstance(array, pa.RunEndEncodedArray):
        rows = np.arange(array.offset, array.offset + len(array))
        return _picked(_sizes(array.values), np.searchsorted(array.run_ends, rows, side="right"))
    if isinstance(array, pa.StructArray):
        return _CELL + sum(_sizes(array.field(at)) for at in range(stored.num_fields))
    if stored.num_fields:
        return _CELL + _list_sizes(array)
    return 1 if pa.types.is_null(stored) else max(1, stored.bit_width // 8)


def _picked(sizes: Any, positions: Any) -> Any:
    return sizes[positions] if np.ndim(sizes) else sizes


def _list_sizes(array: pa.Array) -> Any:
    if isinstance(array, pa.FixedSizeListArray):
        starts = np.arange(array.offset, array.offset + len(array)) * array.type.list_size
        stops = starts + array.type.list_size
    elif isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        starts = array.offsets.to_numpy().astype(np.int64)
        stops = starts + array.sizes.to_numpy()
    else:
        offsets = offsets_in(array)
        starts, stops = offsets[:-1], offsets[1:]
    first = int(starts.min())
    items = _sizes(array.values[first : int(stops.max())])
    if not np.ndim(items):
        return items * (stops - starts)
    totals = np.append(0, np.cumsum(items))
    return totals[stops - first] - totals[starts - first]


def rows_within(size: int, schema: Type) -> int:
    """How many rows fill `size` bytes of columns, where an absent field takes room as well."""

    def cells(node: Type) -> int:
        if node.kind == "struct":
            return 1 + sum(cells(child) for _, child in node.children)
        if node.kind == "list" and node.length > 0:
            return _CELL + node.length * cells(node.item)
        return 1 + numeric_dtype(node.kind).itemsize if node.kind in NUMERIC else _CELL

    return max(1, size // cells(physical(schema)))


class Blocks(Generic[Each]):
    """Regroups rows at boundaries that depend on the rows alone, so that a file's bytes do too."""

    def __init__(self, size: int, most_rows: int) -> None:
        self._size = self._room = size
        self._most_rows = self._rows_left = most_rows
        self._held: list[Each] = []

    def add(self, rows: Each) -> Iterator[list[Each]]:
        while (count := self._fitting(rows)) < len(rows):
            self._held.append(rows[: count + 1])
            rows = rows[count + 1 :]
            yield from self.flush()
        if rows:
            self._held.append(rows)
            self._room -= rows.nbytes + _ROW_OVERHEAD * len(rows)
            self._rows_left -= len(rows)

    def _fitting(self, rows: Each) -> int:
        return min(rows.count_within(self._room, _ROW_OVERHEAD), self._rows_left - 1)

    def flush(self) -> Iterator[list[Each]]:
        if self._held:
            block, self._held = self._held, []
            self._room, self._rows_left = self._size, self._most_rows
            yield block
