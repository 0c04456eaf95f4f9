"""Arrow record batches to and from rows of values."""

import math
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.columns import BuiltColumn
from dscli.formats.arrow.arrow_types import is_list, physical, storage_of, storage_type
from dscli.formats.arrow.batching import slices_of
from dscli.formats.arrow.flat import FlatBatch, FlatTable, Packer, is_flat, is_small
from dscli.formats.arrow.flat_store import FlatStore
from dscli.formats.arrow.schemas import arrow_schema
from dscli.formats.arrow.units import counts_of, times_of
from dscli.formats.arrow.validation import validate_array, validate_batch
from dscli.kernel import Buffer, Rows
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, Type

Column = tuple[Any, Any, Any]
"""Validity, offsets and data."""
_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def _bytes_of(array: np.ndarray[Any, Any]) -> Any:
    return np.ascontiguousarray(array).view(np.uint8)


def _buffer_bytes(buffer: pa.Buffer | None) -> Any:
    return b"" if buffer is None else np.frombuffer(buffer, np.uint8)


def _without_views(stored: pa.DataType) -> pa.DataType:
    """pyarrow cannot take from a view."""
    if pa.types.is_struct(stored):
        return pa.struct(field.with_type(_without_views(field.type)) for field in stored)
    return _VIEWS.get(stored.id, stored)


def _decoded(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _decoded(array.storage)
    if isinstance(array, pa.DictionaryArray):
        entries = _decoded(array.dictionary)
        return entries.cast(_without_views(entries.type)).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        rows = np.arange(array.offset, array.offset + len(array))
        runs = np.searchsorted(array.run_ends.to_numpy(), rows, side="right")
        return _decoded(pa.DictionaryArray.from_arrays(runs, array.values))
    if isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        offsets = np.cumsum(np.append(0, array.value_lengths().fill_null(0).to_numpy()))
        return pa.LargeListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())
    return array


def _flatten(array: pa.Array, node: Type) -> Iterator[Column]:
    array = _decoded(array)
    if node.kind == "bytes" and isinstance(array, pa.StructArray):  # an image's {bytes, path}
        array = array.flatten()[0]
    if node.is_time:
        array = counts_of(array, node)
    valid = _bytes_of(array.is_valid().to_numpy(zero_copy_only=False)) if array.null_count else b""
    if node.kind == "struct":
        yield valid, b"", b""
        for position, (_, child) in enumerate(node.children):
            yield from _flatten(array.field(position), child)
    elif node.kind == "list" and node.length < 0:
        offsets = array.offsets.to_numpy().astype(np.int64) if len(array) else np.zeros(1, np.int64)
        yield valid, _bytes_of(offsets - offsets[0]), b""
        yield from _flatten(array.values[int(offsets[0]) : int(offsets[-1])], node.item)
    elif node.kind == "list":
        yield valid, b"", b""
        size = node.length
        for _ in range(_merged_axes(node, array.type)):
            node = node.item
            size *= node.length
            yield b"", b"", b""
        if not pa.types.is_fixed_size_list(array.type):  # as Parquet gives it
            array = array.cast(pa.list_(array.type.value_field, size))
        yield from _flatten(array.values.slice(array.offset * size, len(array) * size), node.item)
    else:
        yield valid, *_leaf_buffers(array, node)


def _merged_axes(node: Type, stored: pa.DataType) -> int:
    """How many further lists lie in this one of Arrow's: a tensor's axes share one flat list."""
    item = storage_of(stored.field(0).type)
    while pa.types.is_dictionary(item) or pa.types.is_run_end_encoded(item):
        item = storage_of(item.value_type)
    return 0 if is_list(item) else len(node.lists) - 1


def _leaf_buffers(array: pa.Array, leaf: Type) -> tuple[Any, Any]:
    if leaf.kind == "bool":
        return b"", _bytes_of(array.fill_null(False).to_numpy(zero_copy_only=False))
    stored = storage_type(leaf)
    if array.type != stored:
        array = array.cast(stored)
    buffers = [_buffer_bytes(buffer) for buffer in array.buffers()]
    if len(buffers) == 3:
        return buffers[1][8 * array.offset :], buffers[2]
    return b"", buffers[1][stored.byte_width * array.offset :]


def _packer(columns_type: Type, source: int, as_json: bool = False) -> Packer:
    node = plain_node(columns_type)

    def pack(batch: pa.RecordBatch, index: int) -> Rows:
        columns: list[Column] = [] if columns_type.is_bare else [(b"", b"", b"")]
        for array, (_, field) in zip(batch.columns, columns_type.as_record().children, strict=True):
            columns += _flatten(array, field)
        return kernel.from_columns(columns, node, batch.num_rows, source, index, as_json)

    return pack


def _store(first: FlatBatch) -> FlatStore:
    conform, build = conformer(first.table.type), cache(partial(BatchBuilder, first.table.type))
    return FlatStore(lambda rows: build()(conform(rows)), first)


def flat_table(columns_type: Type, source: int) -> FlatTable:
    return FlatTable(columns_type, source, _packer, _store)


def to_values(
    batches: Iterable[pa.RecordBatch],
    columns_type: Type,
    source: int,
    index: int = 0,
    as_columns: bool = False,
) -> Batches:
    """With `as_columns`, a batch of scalars is left for a later step to pack."""
    make: Packer | None = None
    for whole in batches:
        try:
            validate_batch(whole)
        except pa.ArrowException as error:
            raise DataError(
                f"an Arrow column is damaged ({error})", place=f"record {index}"
            ) from None
        if not make:
            flat = as_columns and is_flat(whole.schema, columns_type)
            table = flat_table(columns_type, source) if flat else None
            make = table.columns if table else _packer(columns_type, source)
        for batch in [whole] if flat and is_small(whole) else slices_of(whole):
            yield from rows_before_error(make, batch, index)
            index += batch.num_rows


class BatchBuilder:
    """Makes record batches of values that have been conformed, with JSON as text."""

    def __init__(self, schema: Type) -> None:
        self.schema = arrow_schema(schema)
        self._type = physical(schema)
        self._node = plain_node(self._type)

    def __call__(self, values: Rows) -> pa.RecordBatch:
        return self.of_columns(kernel.to_columns(values, self._node))

    def of_columns(self, built: Iterable[BuiltColumn]) -> pa.RecordBatch:
        columns = iter(built)
        if self._type.is_bare:
            array = _build(columns, self._type, self.schema[0], BARE_NAME)
            return pa.record_batch([array], schema=self.schema)
        record = pa.field("", pa.struct(list(self.schema)))
        return pa.RecordBatch.from_struct_array(_build(columns, self._type, record, ""))


def _packed_bits(flags: Buffer) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.frombuffer(flags, np.uint8), bitorder="little"))


def _build(columns: Iterator[BuiltColumn], node: Type, field: pa.Field, path: str) -> pa.Array:
    wanted = field.type
    if isinstance(wanted, pa.BaseExtensionType):
        storage = _build(columns, node, field.with_type(wanted.storage_type), path)
        return pa.ExtensionArray.from_storage(wanted, storage)
    if node.length >= 0 and pa.types.is_large_list(wanted):
        return _flat_tensors(columns, node, field, path)
    length, valid, offsets, data = next(columns)
    if node.kind not in ("struct", "list"):
        array = _leaf(node, wanted, path, length, valid, offsets, data)
        if field.nullable or not array.null_count:
            return array
        # What lies under a null parent is no null itself.
        return pa.Array.from_buffers(wanted, length, [None, *array.buffers()[1:]])
    buffers = [_packed_bits(valid) if valid and field.nullable else None]
    if node.kind == "struct":
        children = [
            _build(columns, child, wanted.field(at), join_path(path, name))
            for at, (name, child) in enumerate(node.children)
        ]
        return pa.Array.from_buffers(wanted, length, buffers, children=children)
    if pa.types.is_large_list(wanted):
        buffers.append(pa.py_buffer(offsets))
    elif node.length < 0:
        bounds = np.frombuffer(offsets, np.int64)
        if bounds[-1] >= 2**31:
            cause = f"its lists are too long for {wanted}; use --cast {path}={node}"
            raise TypeConflictError(cause, field=path)
        buffers.append(pa.py_buffer(bounds.astype(np.int32)))
    for _ in range(_merged_axes(node, wanted)):
        node, _ = node.item, next(columns)
    items = _build(columns, node.item, wanted.field(0), path)
    return pa.Array.from_buffers(wanted, length, buffers, children=[items])


def _flat_tensors(
    columns: Iterator[BuiltColumn], node: Type, field: pa.Field, path: str
) -> pa.Array:
    size = math.prod(node.shape)
    fixed = _build(columns, node, pa.field("", pa.list_(field.type.value_field, size)), path)
    ends = np.cumsum(fixed.is_valid().to_numpy(zero_copy_only=False)) * size
    mask = fixed.is_null() if field.nullable else None
    return pa.LargeListArray.from_arrays(np.append(0, ends), fixed.flatten(), field.type, mask=mask)


def _leaf(
    leaf: Type,
    wanted: pa.DataType,
    path: str,
    length: int,
    valid: Buffer,
    offsets: Buffer,
    data: Buffer,
) -> pa.Array:
    if pa.types.is_null(wanted):
        return pa.nulls(length)
    if leaf.is_time:
        return times_of(data, valid, leaf, wanted, path)
    stored = storage_type(leaf)
    buffers = [_packed_bits(valid) if valid else None]
    if stored.num_buffers == 3:
        buffers.append(pa.py_buffer(offsets))
    buffers.append(_packed_bits(data) if leaf.kind == "bool" else pa.py_buffer(data))
    array = pa.Array.from_buffers(stored, length, buffers)
    try:
        if leaf.kind == "string":
            validate_array(array)
        return array if stored == wanted else array.cast(wanted)
    except pa.ArrowInvalid as error:
        cause = f"a value does not fit {wanted} ({error}); use --cast {path}=bytes"
        raise TypeConflictError(cause, field=path) from None
