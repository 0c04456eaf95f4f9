"""Takes rows by their positions from `plain` Arrow arrays, which lie in any number of chunks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.formats.arrow.batching import OFFSET_BYTES, offsets_in
from dscli.formats.arrow.packing import items_in, validity

Chunks = Sequence[pa.Array]
_Finish = Callable[[pa.Array, Any], pa.Array]
"""Makes a column of the cells that were taken for it, given their positions."""


class Taker:
    """Its columns are cut at the same rows, and int64 positions count through all their chunks."""

    def __init__(self, columns: Sequence[Chunks]) -> None:
        parts = list(map(_as_scalars, columns))
        self._steps = [(cells[0].type, finish) for cells, finish in parts]
        self._cells = kernel.ChunkedColumns(_width(stored) for stored, _ in self._steps)
        for arrays in zip(*(cells for cells, _ in parts), strict=True):
            if count := len(arrays[0]):
                self._cells.add(map(_view, arrays), count)

    def __call__(self, positions: Any) -> list[pa.Array]:
        arrays, taken = [], self._cells.take(positions.data) if self._steps else []
        for (stored, finish), (valid, offsets, data) in zip(self._steps, taken, strict=True):
            cells = [offsets, data] if stored.id in OFFSET_BYTES else [data]
            buffers = [pa.py_buffer(valid) if valid else None, *map(pa.py_buffer, cells)]
            arrays.append(finish(pa.Array.from_buffers(stored, len(positions), buffers), positions))
        return arrays


def _as_scalars(chunks: Chunks) -> tuple[Chunks, _Finish]:
    """The kernel takes only scalars. Those of a nested column tell where it is null."""
    if pa.types.is_struct(stored := chunks[0].type):
        take = Taker([[each.field(at) for each in chunks] for at in range(stored.num_fields)])
        return list(map(_is_valid, chunks)), lambda valid, positions: pa.Array.from_buffers(
            stored, len(valid), valid.buffers()[1:], children=take(positions)
        )
    return _of_lists(chunks) if stored.num_fields else (chunks, lambda cells, _: cells)


def _of_lists(chunks: Chunks) -> tuple[Chunks, _Finish]:
    stored, item = chunks[0].type, chunks[0].type.value_type
    bounds, items = zip(*map(items_in, chunks), strict=True)
    if is_fixed := pa.types.is_fixed_size_list(stored):
        bounds = tuple(np.arange(len(each) + 1) * stored.list_size for each in chunks)

    def lists(valid: pa.Buffer | None, offsets: Any, values: pa.Array) -> pa.Array:
        buffers = [valid] if is_fixed else [valid, pa.py_buffer(offsets)]
        return pa.Array.from_buffers(stored, len(offsets) - 1, buffers, children=[values])

    def as_binary(chunk: pa.Array, offsets: Any, numbers: pa.Array) -> pa.Array:
        ends = pa.py_buffer((offsets + numbers.offset) * item.byte_width)
        buffers = [validity(chunk), ends, numbers.buffers()[1] or pa.py_buffer(b"")]
        return pa.Array.from_buffers(pa.large_binary(), len(chunk), buffers)

    def of_binary(cells: pa.Array, _: Any) -> pa.Array:
        (valid, _, data), offsets = cells.buffers(), offsets_in(cells) // item.byte_width
        return lists(valid, offsets, pa.Array.from_buffers(item, offsets[-1], [None, data]))

    is_number = pa.types.is_integer(item) or pa.types.is_floating(item)
    if is_number and not any(each.null_count for each in items):  # each list is copied whole
        return list(map(as_binary, chunks, bounds, items)), of_binary
    take, starts = Taker([items]), np.concatenate([[0], *map(np.diff, bounds)]).cumsum()

    def item_by_item(valid: pa.Array, positions: Any) -> pa.Array:
        lengths = starts[positions + 1] - starts[positions]
        offsets = np.append(0, lengths.cumsum())
        (values,) = take(
            (starts[positions] - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
        )
        return lists(valid.buffers()[1], offsets, values)

    return list(map(_is_valid, chunks)), item_by_item


def _is_valid(array: pa.Array) -> pa.Array:
    bits = validity(array) or pa.py_buffer(b"\xff" * (len(array) // 8 + 1))
    return pa.Array.from_buffers(pa.bool_(), len(array), [None, bits])


def _width(stored: pa.DataType) -> tuple[int, bool]:
    offset = OFFSET_BYTES.get(stored.id)
    return (8 * offset, True) if offset else (stored.bit_width, False)


def _view(array: pa.Array) -> tuple[Any, Any, Any, int]:
    valid, *offsets, data = (buffer or b"" for buffer in array.buffers())
    return valid if array.null_count else b"", offsets[0] if offsets else b"", data, array.offset
