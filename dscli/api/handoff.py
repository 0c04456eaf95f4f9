"""Hands a stream to Arrow or to tf.data, a batch of columns at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dscli.formats.arrow.huggingface import FeatureBuilder
from dscli.kernel import to_columns
from dscli.nodes.profiling import profile_stream
from dscli.nodes.stream import Stream, Task
from dscli.operations.lists.pad_marks import MASK_SUFFIX, marks_of
from dscli.runtime.extras import require_extra
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.schema.paths import join_path, leaves
from dscli.schema.profile import EMPTY_PROFILE
from dscli.schema.settling import FormatLimits, needs_profile, settle
from dscli.schema.types import NUMERIC, Type


def _settled(stream: Stream, target: FormatLimits) -> Stream:
    """Conformed values. The consumer needs their type first, so loose fields cost a pass."""
    profile = EMPTY_PROFILE
    if needs_profile(stream.schema, target):
        stream.require_finite("settling the types")
        profile = profile_stream(stream, Task(replay=True))
    schema = settle(stream.schema, profile, target)
    return stream.values().map(conformer(schema, json_as_text=True), schema=schema)


def arrow_reader(stream: Stream) -> pa.RecordBatchReader:
    settled = _settled(stream, FormatLimits("Arrow"))
    build = FeatureBuilder(settled.schema)
    batches = (build(values) for values in settled.batches(Task()) if values)
    return pa.RecordBatchReader.from_batches(build.schema, batches)


def tf_dataset(stream: Stream, of_batches: bool = False) -> Any:
    """A list of objects becomes an object of lists, and a list of varying length is ragged."""
    require_extra("tensorflow", "as_tf_dataset", "tensorflow")
    import tensorflow as tf

    settled = _settled(stream, FormatLimits("TensorFlow", missing="nowhere", narrow_floats=True))
    node = plain_node(settled.schema)
    epochs = iter(range(2**63))

    def batches() -> Iterator[Any]:
        for values in filter(None, settled.batches(Task(next(epochs), replay=stream.live))):
            yield _tensors(tf, settled.schema, iter(to_columns(values, node)), ())

    signature = _signature(tf, settled.schema, ())
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature).unbatch()
    if of_batches:
        padded = _padded_fields(settled.schema, stream.schema)
        dataset = dataset.map(lambda batch: _dense(tf, batch, settled.schema, padded))
    if stream.count is None:
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(stream.count))


def _padded_fields(settled: Type, declared: Type) -> set[str]:
    mark, paths = [None, *marks_of(declared)][-1], dict(leaves(settled))
    padded = {path for path in paths if mark and mark.length_path(path) in paths}
    return padded | {path + MASK_SUFFIX for path in padded if mark and mark.masks}


def _dense(tf: Any, batch: Any, schema: Type, padded: set[str]) -> Any:
    """A batch is no ragged tensor for being short, or for being padded to its own longest."""

    def below(value: Any, node: Type, path: str, lists: list[Type]) -> Any:
        node, lists = node.element, lists + node.lists
        if node.kind == "struct":
            return {
                name: below(value[name], child, join_path(path, name), lists)
                for name, child in node.children
            }
        if isinstance(value, tf.RaggedTensor):
            if path not in padded and any(each.length < 0 and not each.even for each in lists[1:]):
                return value
            value = value.to_tensor()
        return tf.ensure_shape(value, [each.length if each.length >= 0 else None for each in lists])

    return below(batch, schema, "", [])


def _ragged_rank(lengths: tuple[int, ...]) -> int:
    return max((axis + 1 for axis, length in enumerate(lengths) if length < 0), default=0)


def _signature(tf: Any, node: Type, lengths: tuple[int, ...]) -> Any:
    if node.kind == "struct":
        return {name: _signature(tf, child, lengths) for name, child in node.children}
    if node.kind == "list":
        return _signature(tf, node.item, (*lengths, node.length))
    dtype = tf.as_dtype(node.kind) if node.kind in NUMERIC else tf.string
    rank = _ragged_rank(lengths)
    shape = [None] * (1 + rank) + list(lengths[rank:])
    return tf.RaggedTensorSpec(shape, dtype, rank) if rank else tf.TensorSpec(shape, dtype)


def _tensors(
    tf: Any, node: Type, columns: Iterator[Any], lists: tuple[tuple[int, Any], ...]
) -> Any:
    """`lists` holds the length and the offsets of each list above the node."""
    count, _, offsets, data = next(columns)
    if node.kind == "struct":
        return {name: _tensors(tf, child, columns, lists) for name, child in node.children}
    if node.kind == "list":
        return _tensors(
            tf, node.item, columns, (*lists, (node.length, np.frombuffer(offsets, np.int64)))
        )
    if node.kind in NUMERIC:
        flat = np.frombuffer(data, numeric_dtype(node.kind))
    else:
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        flat = pa.Array.from_buffers(pa.large_binary(), count, buffers).to_numpy(
            zero_copy_only=False
        )
    rank = _ragged_rank(tuple(length for length, _ in lists))
    rows = len(lists[rank][1]) - 1 if rank < len(lists) else count
    dtype = None if node.kind in NUMERIC else tf.string
    dense = tf.constant(flat.reshape(rows, *(length for length, _ in lists[rank:])), dtype)
    return tf.RaggedTensor.from_nested_row_splits(
        dense, [splits for _, splits in lists[:rank]], validate=False
    )
