"""Arrow record batches to and from rows of values."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.formats.arrow.schemas import arrow_schema, is_list, physical, storage_type
from dscli.kernel import Rows, join_rows
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.logical import NAT
from dscli.schema.nodes import plain_node
from dscli.schema.types import Type
from dscli.stream.stream import Batches, rows_before_error

Column = tuple[Any, Any, Any]
"""Validity, offsets and data."""


def _bytes_of(array: np.ndarray[Any, Any]) -> Any:
    return np.ascontiguousarray(array).view(np.uint8)


def _buffer_bytes(buffer: pa.Buffer | None) -> Any:
    return b"" if buffer is None else np.frombuffer(buffer, np.uint8)


def _flatten(array: pa.Array, node: Type) -> Iterator[Column]:
    while isinstance(array, pa.ExtensionArray | pa.DictionaryArray):
        array = array.storage if isinstance(array, pa.ExtensionArray) else array.dictionary_decode()
    if node.kind == "bytes" and isinstance(array, pa.StructArray):  # an image's {bytes, path}
        array = array.flatten()[0]
    valid = _bytes_of(array.is_valid().to_numpy(zero_copy_only=False)) if array.null_count else b""
    if node.kind == "struct":
        yield valid, b"", b""
        for position, (_, child) in enumerate(node.children):
            yield from _flatten(array.field(position), child)
    elif node.kind == "list" and is_list(array.type):
        offsets = array.offsets.to_numpy().astype(np.int64) if len(array) else np.zeros(1, np.int64)
        yield valid, _bytes_of(offsets - offsets[0]), b""
        yield from _flatten(array.values[int(offsets[0]) : int(offsets[-1])], node.item)
    elif node.kind == "list":
        yield valid, b"", b""
        size, covered = array.type.list_size, node.length
        while covered != size and node.item.kind == "list":  # a tensor's axes share one flat list
            node = node.item
            covered *= node.length
            yield b"", b"", b""
        yield from _flatten(array.values.slice(array.offset * size, len(array) * size), node.item)
    else:
        yield valid, *_leaf_buffers(array, node)


def _leaf_buffers(array: pa.Array, leaf: Type) -> tuple[Any, Any]:
    if leaf.kind == "bool":
        return b"", _bytes_of(array.fill_null(False).to_numpy(zero_copy_only=False))
    stored = storage_type(leaf)
    if array.type != stored:
        array = array.view(stored) if pa.types.is_temporal(array.type) else array.cast(stored)
    buffers = [_buffer_bytes(buffer) for buffer in array.buffers()]
    if len(buffers) == 3:
        return buffers[1][8 * array.offset :], buffers[2]
    return b"", buffers[1][stored.byte_width * array.offset :]


def slices_of(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    batch_rows = max(1, BATCH_BYTES * batch.num_rows // (batch.nbytes + 32 * batch.num_rows + 1))
    for start in range(0, batch.num_rows, batch_rows):
        yield batch.slice(start, batch_rows)


def to_values(batches: Iterable[pa.RecordBatch], columns_type: Type, source: int) -> Batches:
    node = plain_node(columns_type)
    index = 0
    for whole in batches:
        try:
            whole.validate(full=True)
        except pa.ArrowException as error:
            raise DataError(
                f"an Arrow column is damaged ({error})", place=f"record {index}"
            ) from None
        for batch in slices_of(whole):
            columns: list[Column] = [] if columns_type.is_bare else [(b"", b"", b"")]
            for array, (_, field) in zip(
                batch.columns, columns_type.as_record().children, strict=True
            ):
                columns += _flatten(array, field)
            yield from rows_before_error(
                kernel.from_columns, columns, node, batch.num_rows, source, index
            )
            index += batch.num_rows


class BatchBuilder:
    """Makes record batches of values that have been conformed, with JSON as text."""

    def __init__(self, schema: Type) -> None:
        self.schema = arrow_schema(schema)
        self._type = physical(schema)
        self._node = plain_node(self._type)

    def __call__(self, values: Rows) -> pa.RecordBatch:
        columns = iter(kernel.to_columns(values, self._node))
        if self._type.is_bare:
            return pa.record_batch(
                [_build(columns, self._type, self.schema.types[0])], schema=self.schema
            )
        return pa.RecordBatch.from_struct_array(
            _build(columns, self._type, pa.struct(list(self.schema)))
        )


def _packed_bits(flags: bytes) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.frombuffer(flags, np.uint8), bitorder="little"))


def _build(
    columns: Iterator[tuple[int, bytes, bytes, bytes]], node: Type, wanted: pa.DataType
) -> pa.Array:
    length, valid, offsets, data = next(columns)
    buffers = [_packed_bits(valid) if valid else None]
    if node.kind in ("struct", "list"):
        children = [
            _build(columns, child, wanted.field(at).type)
            for at, (_, child) in enumerate(node.children)
        ]
        if pa.types.is_large_list(wanted):
            buffers.append(pa.py_buffer(offsets))
        return pa.Array.from_buffers(wanted, length, buffers, children=children)
    stored = storage_type(node)
    if node.stores_nat and not (is_time := np.frombuffer(data, np.int64) != NAT).all():
        is_valid = is_time & np.frombuffer(valid, bool) if valid else is_time
        buffers = [_packed_bits(is_valid.tobytes())]
    if stored.num_buffers == 3:
        buffers.append(pa.py_buffer(offsets))
    buffers.append(_packed_bits(data) if node.kind == "bool" else pa.py_buffer(data))
    array = pa.Array.from_buffers(stored, length, buffers)
    try:
        if node.kind == "string":
            array.validate(full=True)
        if pa.types.is_temporal(wanted):
            return array.view(wanted)
        return array if stored == wanted else array.cast(wanted)
    except pa.ArrowInvalid as error:
        raise TypeConflictError(f"a value does not fit {wanted} ({error}); use --cast") from None


class Blocks:
    """Regroups rows at boundaries that depend on the rows alone, so that a file's bytes do too."""

    _ROW_OVERHEAD = 32

    def __init__(self, size: int) -> None:
        self._size = self._room = size
        self._held: list[Rows] = []

    def add(self, rows: Rows) -> Iterator[Rows]:
        while (count := rows.count_within(self._room, self._ROW_OVERHEAD)) < len(rows):
            self._held.append(rows[: count + 1])
            rows = rows[count + 1 :]
            yield from self.flush()
        if rows:
            self._held.append(rows)
            self._room -= rows.nbytes + self._ROW_OVERHEAD * len(rows)

    def flush(self) -> Iterator[Rows]:
        held, self._held, self._room = self._held, [], self._size
        if held:
            yield join_rows(held)
