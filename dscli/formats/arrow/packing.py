"""Packs Arrow arrays into rows of values, or tells how large those would be."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dscli.formats.arrow.arrow_types import is_list, storage_of, storage_type
from dscli.formats.arrow.batching import OFFSET_BYTES, offsets_in
from dscli.formats.arrow.units import counts_of
from dscli.runtime.errors import DataError
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.schema.types import NUMERIC, Type, list_of

Column = tuple[Any, Any, Any]
"""Validity, offsets and data, as `kernel.from_columns` takes them."""
HOLLOW = list_of(Type("uint8"), 0)
"""Any number of these pack to nothing."""
_STRINGS = (pa.string(), pa.large_string())
_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
# What packing adds: see kernel/value/value.hpp.
_TAG, _SIZE, _CONTAINER, _TENSOR, _MAX_RANK = 1, 4, 9, 3, 64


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


def merged_axes(node: Type, stored: pa.DataType) -> int:
    """How many further lists lie in this one of Arrow's: a tensor's axes share one flat list."""
    item = storage_of(stored.field(0).type)
    while pa.types.is_dictionary(item) or pa.types.is_run_end_encoded(item):
        item = storage_of(item.value_type)
    return 0 if is_list(item) else len(node.lists) - 1


def validity(array: pa.Array) -> pa.Buffer | None:
    """Bits that start at its first item."""
    if not array.null_count:
        return None
    return pa.py_buffer(np.packbits(valid_flags(array), bitorder="little"))


def valid_flags(array: pa.Array) -> Any:
    """A byte for each item, of an array that has nulls."""
    return _flags(array, 0)


def _flags(array: pa.Array, buffer: int) -> Any:
    """pyarrow's own ways import pyarrow.compute and pandas, which takes longer than many a job."""
    if (bits := array.buffers()[buffer]) is None:
        return np.zeros(len(array), np.uint8)
    skipped, spare = divmod(array.offset, 8)
    own = np.frombuffer(bits, np.uint8)[skipped:]
    return np.unpackbits(own, count=spare + len(array), bitorder="little")[spare:]


def is_plain_leaf(stored: pa.DataType, node: Type) -> bool:
    if stored.id in OFFSET_BYTES:  # Parquet's ENUM comes as bytes, and must prove to be text
        return node.kind == "bytes" or stored in _STRINGS
    is_number = node.kind in NUMERIC and node.kind != "bfloat16"
    return is_number and not node.logical and stored == storage_type(node)


def plain(array: pa.Array, node: Type) -> pa.Array:
    """The same values as numbers, decimals, text, structs, large lists and lists of fixed size.

    Whatever in Python can fail on the way to rows fails here.
    """
    if is_plain_leaf(array.type, node):
        return array
    array = _decoded(array)
    if node.kind == "bytes" and isinstance(array, pa.StructArray):  # an image's {bytes, path}
        array = array.flatten()[0]
    if node.is_time:
        return counts_of(array, node)
    if node.kind == "bfloat16" and (array.fill_null(0).to_numpy().view(np.uint32) << 16).any():
        raise DataError("a column of float32 no longer fits the bfloat16 in dscli's metadata")
    if node.kind not in ("struct", "list"):
        if is_plain_leaf(array.type, node) or pa.types.is_decimal(array.type):
            return array
        if pa.types.is_fixed_size_binary(array.type):  # a slice's cast would copy all of its parent
            array = pa.concat_arrays([array])
        return array.cast(storage_type(node))
    if node.kind == "struct":
        fields = [array.field(at) for at in range(len(node.children))]
        # pyarrow's cast to lists of fixed size can leave a field of the null type too short.
        fields = [pa.nulls(len(array)) if pa.types.is_null(of.type) else of for of in fields]
        parts = list(map(plain, fields, node.fields.values()))
        stored = pa.struct(zip(node.fields, (part.type for part in parts), strict=True))
        return pa.Array.from_buffers(stored, len(array), [validity(array)], children=parts)
    buffers, axes = [validity(array)], node.lists[: 1 + merged_axes(node, array.type)]
    size = math.prod(axis.length for axis in axes)
    if node.length >= 0 and not pa.types.is_fixed_size_list(array.type):  # as Parquet gives it
        array = array.cast(pa.list_(array.type.value_field, size))
    offsets, items = items_in(array)
    items = plain(items, axes[-1].item)
    if node.length < 0:
        buffers.append(pa.py_buffer(offsets))
    stored = pa.large_list(items.type) if node.length < 0 else pa.list_(items.type, size)
    return pa.Array.from_buffers(stored, len(array), buffers, children=[items])


def hollow(lists: pa.LargeListArray) -> pa.LargeListArray:
    """Lists of the same lengths, whose items are `HOLLOW`."""
    nothing = pa.Array.from_buffers(pa.uint8(), 0, [None, pa.py_buffer(b"")])
    item, count = pa.list_(nothing.type, 0), len(lists.values)
    items = [pa.Array.from_buffers(item, count, [None], children=[nothing])]
    own = len(lists), lists.buffers()[:2], lists.null_count, lists.offset
    return pa.Array.from_buffers(pa.large_list(item), *own, children=items)


def items_in(lists: pa.Array) -> tuple[Any, pa.Array]:
    """Offsets from 0, unless the size is fixed, and the items. Some may lie under a null."""
    if isinstance(lists, pa.FixedSizeListArray):
        size = lists.type.list_size
        return b"", lists.values.slice(lists.offset * size, len(lists) * size)
    offsets = offsets_in(lists)
    return offsets - offsets[0], lists.values[int(offsets[0]) : int(offsets[-1])]


def flatten(array: pa.Array, node: Type) -> Iterator[Column]:
    """Of a `plain` array: one column for each node, parents first."""
    valid = valid_flags(array) if array.null_count else b""
    if node.kind == "struct":
        yield valid, b"", b""
        for position, (_, child) in enumerate(node.children):
            yield from flatten(array.field(position), child)
    elif node.kind == "list":
        offsets, items = items_in(array)
        yield valid, offsets, b""
        for _ in range(merged_axes(node, array.type)):
            node = node.item
            yield b"", b"", b""
        yield from flatten(items, node.item)
    elif node.kind == "bool":
        yield valid, b"", _flags(array, 1)
    elif node.kind == "bfloat16":
        yield valid, b"", array.fill_null(0).to_numpy().view(np.uint16)[1::2].copy().view(np.uint8)
    else:
        if node.logical and node.logical.name == "decimal":
            array = array.cast(storage_type(node))
        data = np.frombuffer(array.buffers()[-1] or b"", np.uint8)
        if node.kind in NUMERIC:
            yield valid, b"", data[array.type.byte_width * array.offset :]
        else:
            yield valid, offsets_in(array), data


def packed_sizes(columns: Iterator[Column], node: Type, count: int) -> tuple[Any, Any]:
    """The bytes that `kernel/arrays/arrow.hpp` packs each of so many values to, and the nulls in
    each that would keep it from being a part of a tensor. Each is an array, or one number for all.
    """
    sizes: Any
    (valid, offsets, _), nulls = next(columns), 0
    if node.kind == "struct":
        sizes = _CONTAINER + _SIZE * len(node.children) + len("".join(node.fields).encode())
        for _, child in node.children:
            sizes = sizes + packed_sizes(columns, child, count)[0]
    elif node.kind == "list":
        lengths = np.diff(offsets) if node.length < 0 else node.length

        def totals(of_items: Any) -> Any:
            if not np.ndim(of_items):
                return of_items * lengths if of_items else 0
            if node.length >= 0:
                return of_items.reshape(count, node.length).sum(1, np.int64)
            return np.diff(np.append(0, of_items.cumsum(dtype=np.int64))[offsets])

        items = int(offsets[-1]) if node.length < 0 else count * node.length
        sizes, nulls = map(totals, packed_sizes(columns, node.item, items))
        sizes, shape = _CONTAINER + sizes, node.shape
        if node.element.kind in NUMERIC and -1 not in shape[1:] and len(shape) <= _MAX_RANK:
            dense = _TENSOR + _SIZE * len(shape) + lengths * (math.prod(shape[1:]) * _width(node))
            sizes = np.where(nulls, sizes, dense) if np.ndim(nulls) else dense
    else:
        sizes = _TAG + _width(node) if node.kind in NUMERIC else _TAG + _SIZE + np.diff(offsets)
    return (np.where(valid, sizes, _TAG), nulls + (valid == 0)) if len(valid) else (sizes, nulls)


def _width(node: Type) -> int:
    return numeric_dtype(node.element.kind).itemsize


def growth(node: Type) -> int:
    """At most how many bytes of rows each byte that `batching` counts may pack to."""
    return 16 + max(
        (len(name.encode()) + growth(child) for name, child in node.children), default=0
    )
