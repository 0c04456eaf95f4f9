"""Makes Arrow record batches of an output's types, from rows or from other columns."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.columns import BuiltColumn
from dscli.formats.arrow.arrow_types import physical, storage_type
from dscli.formats.arrow.packing import items_in, merged_axes, validity
from dscli.formats.arrow.schemas import arrow_schema
from dscli.formats.arrow.units import times_of
from dscli.formats.arrow.validation import validate_array
from dscli.kernel import Buffer, Rows
from dscli.runtime.errors import TypeConflictError
from dscli.schema.logical import of_arrow
from dscli.schema.nodes import ROUNDED, plain_node
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, VARIES, Type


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


def retyped(array: pa.Array, own: Type, node: Type, wanted: pa.DataType) -> pa.Array:
    """What packing a `plain` array of the type `own`, conforming to `node` and building give.

    Raises ValueError unless conforming would change nothing and refuse nothing.
    """
    if isinstance(wanted, pa.BaseExtensionType):
        storage = retyped(array, own, node, wanted.storage_type)
        return pa.ExtensionArray.from_storage(wanted, storage)
    _require((own.kind, own.logical, [*own.fields]) == (node.kind, node.logical, [*node.fields]))
    _require(not (node.stores_nat or node.hint(ROUNDED)))
    _require(node.optional or not array.null_count)
    if pa.types.is_null(wanted):
        return pa.nulls(len(array))
    if node.is_time:
        _require(of_arrow(wanted) == node.logical and array.type.bit_width == wanted.bit_width)
        return array.view(wanted)
    if node.kind not in ("struct", "list"):
        return array if array.type == wanted else array.cast(wanted)
    # What lies under a null is lost in rows, and so it is in `flatten`.
    buffers, types = [validity(array)], [wanted.field(at).type for at in range(wanted.num_fields)]
    if node.kind == "struct":
        parts = list(
            map(retyped, array.flatten(), own.fields.values(), node.fields.values(), types)
        )
        return pa.Array.from_buffers(wanted, len(array), buffers, children=parts)
    axes = merged_axes(own, array.type)
    _require(axes == merged_axes(node, wanted) and (not axes or own.shape == node.shape))
    if node.length not in (own.length, VARIES):
        _require((array.value_lengths().drop_null().to_numpy() == node.length).all())
    if array.null_count or own.length >= 0:
        ends = np.append(0, array.value_lengths().fill_null(0).to_numpy()).cumsum()
        items = array.flatten()
    else:  # the same, without importing pyarrow.compute
        ends, items = items_in(array)
    if not pa.types.is_fixed_size_list(wanted):
        buffers.append(pa.py_buffer(ends.astype("i8" if pa.types.is_large_list(wanted) else "i4")))
    items = retyped(items, own.lists[axes].item, node.lists[axes].item, types[0])
    return pa.Array.from_buffers(wanted, len(array), buffers, children=[items])


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("these columns must be conformed as rows")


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
    for _ in range(merged_axes(node, wanted)):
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
    if leaf.kind == "bfloat16":
        data = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).data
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
