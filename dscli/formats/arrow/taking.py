"""Takes rows by their positions from record batches of scalars."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from dscli import kernel
from dscli.kernel import Buffer

OFFSET_BYTES = {
    **dict.fromkeys((pa.string().id, pa.binary().id), 4),
    **dict.fromkeys((pa.large_string().id, pa.large_binary().id), 8),
}
"""For the types of text."""


class Taker:
    """Positions count through all the batches, which have the same types."""

    def __init__(self, batches: Sequence[pa.RecordBatch]) -> None:
        self._names, self._types = batches[0].schema.names, batches[0].schema.types
        self._columns = kernel.ChunkedColumns(map(_width, self._types))
        for batch in batches:
            self._columns.add(map(_view, batch.columns), batch.num_rows)

    def __call__(self, positions: Buffer) -> pa.RecordBatch:
        count, arrays = memoryview(positions).nbytes // 8, []
        taken = self._columns.take(positions)
        for stored, (valid, offsets, data) in zip(self._types, taken, strict=True):
            cells = [offsets, data] if stored.id in OFFSET_BYTES else [data]
            buffers = [pa.py_buffer(valid) if valid else None, *map(pa.py_buffer, cells)]
            arrays.append(pa.Array.from_buffers(stored, count, buffers))
        return pa.RecordBatch.from_arrays(arrays, self._names)


def _width(stored: pa.DataType) -> tuple[int, bool]:
    offset = OFFSET_BYTES.get(stored.id)
    return (8 * offset, True) if offset else (stored.bit_width, False)


def _view(array: pa.Array) -> tuple[Any, Any, Any, int]:
    valid, *offsets, data = (buffer or b"" for buffer in array.buffers())
    return valid if array.null_count else b"", offsets[0] if offsets else b"", data, array.offset
