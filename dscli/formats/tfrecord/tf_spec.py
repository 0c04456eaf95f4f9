"""Python code with which plain TensorFlow parses the records of a settled type.

A field's name enters the code only as a string literal.
"""

from collections.abc import Collection, Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

from dscli.formats.images.headers import Form, common_channels, common_dtype
from dscli.formats.tfrecord.placement import Dimension, Placement, dimension_of, leaf_placement
from dscli.runtime.errors import UsageError
from dscli.schema.decoding import TENSOR, parse_raw_array
from dscli.schema.features import is_marked_image
from dscli.schema.paths import join_path, leaves
from dscli.schema.types import (
    BARE_NAME,
    FLOATS,
    INTEGERS,
    LOOSE_RECORD,
    NUMERIC,
    TEXT,
    VARIES,
    Type,
)

_Tree: TypeAlias = "str | dict[str, _Tree]"
_Images: TypeAlias = Mapping[str, Collection[Form]]
_DECODED = ("JPEG", "PNG", "GIF", "BMP")

_HELPERS = {
    "_numbers": '''
def _numbers(cells, dtype):
    """The numbers in raw little-endian arrays, end to end."""
    signed = {tf.uint32: tf.int32, tf.uint64: tf.int64}.get(dtype)
    numbers = tf.io.decode_raw(tf.strings.reduce_join(cells), signed or dtype)
    return tf.bitcast(numbers, dtype) if signed else numbers
''',
    "_filled": """
def _filled(values, filler, size):
    values = tf.reshape(values, [-1])
    fillers = tf.fill([size - tf.size(values)], tf.constant(filler, values.dtype))
    return tf.concat([values, fillers], 0)
""",
    "_arrays": '''
def _arrays(values, shapes):
    """One array for each row of shapes."""
    lengths, rows = [], tf.ones_like(shapes[:, 0])
    for sizes in tf.unstack(shapes, axis=1):
        lengths.append(tf.repeat(sizes, rows))
        rows *= sizes
    return tf.RaggedTensor.from_nested_row_lengths(values, lengths)
''',
    "_shapes": '''
def _shapes(cells, shape, step):
    """The shape of each raw array, whose size of -1 grows by one every `step` bytes."""
    varying = tf.cast(tf.strings.length(cells), tf.int64)[:, None] // step
    shape = tf.constant([shape], tf.int64)
    return tf.where(shape < 0, varying, shape)
''',
}

_FILES = r'''def _files(paths):
    """Expands globs, and shard sets such as train.tfrecord@4, as dscli does."""
    if isinstance(paths, (list, tuple)):
        return [file for path in paths for file in _files(path)]
    if not isinstance(paths, (str, os.PathLike)):
        return [paths]
    path = os.fspath(paths)
    if tf.io.gfile.exists(path):
        return [path]
    if shards := re.fullmatch(r"(.+?)(\.gz|\.zz)?@(\d+)", path):
        name, suffix, total = shards[1], shards[2] or "", int(shards[3])
        width = max(5, len(str(total)))
        return [f"{name}-{i:0{width}}-of-{total:0{width}}{suffix}" for i in range(total)]
    found = [file for file in tf.io.gfile.glob(path) if not file.endswith(".dscli.json")]
    in_order = lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file)
    return sorted(found, key=in_order) or [path]
'''


class Changes(NamedTuple):
    """What the options for reading make of the stored fields."""

    schema: Type
    decode: Mapping[str, str]
    cast: Mapping[str, str]
    fill: Mapping[str, Any]


def tf_spec(
    schema: Type,
    message: str,
    compression: str | None,
    images: _Images | None = None,
    changes: Changes | None = None,
) -> str:
    """Defines `parse(serialized)` and `load(paths)`. `message` is example, sequence or raw."""
    if changes and message == "raw" and changes.decode == {BARE_NAME: TENSOR}:
        parsed = _parsed_tensor(changes, BARE_NAME, "serialized")
        body = f"def parse(serialized):\n    return {parsed}\n"
    elif changes and message != "example":
        raise _no_code("the options on its fields", None)
    elif message == "raw":
        body = "def parse(serialized):\n    return serialized\n"
    elif message == "sequence":
        body = _sequence_parser(schema)
    else:
        body = _ExampleParser(schema, images or {}, changes).code()
    if compression and compression not in ("gzip", "zlib"):
        advice = f"# TensorFlow cannot read {compression}. Decompress the files, or use gzip.\n"
        return f"import tensorflow as tf\n\n{body}\n\n{advice}"
    option = f", compression_type={compression.upper()!a}" if compression else ""
    loader = (
        "def load(paths):\n"
        "    if isinstance(paths, (str, os.PathLike, list, tuple)):\n"
        "        paths = _files(paths)\n"
        f"    return tf.data.TFRecordDataset(paths{option}).map(parse)\n"
    )
    return f"import os\nimport re\n\nimport tensorflow as tf\n\n{body}\n\n{_FILES}\n\n{loader}"


def _no_code(what: str, path: str | None) -> UsageError:
    cure = "leave that out, or write the records with concat -o and inspect that file"
    return UsageError(f"--tf-spec has no TensorFlow code for {what}; {cure}", field=path)


def _literal(tree: _Tree, indent: str = "") -> str:
    if isinstance(tree, str):
        return tree
    inner = indent + "    "
    lines = "".join(f"{inner}{key!a}: {_literal(value, inner)},\n" for key, value in tree.items())
    return f"{{\n{lines}{indent}}}" if lines else "{}"


def _stored_dtype(dtype: str) -> str:
    if dtype not in NUMERIC:
        return "tf.string"
    return "tf.float32" if dtype in FLOATS else "tf.int64"


def _any_length(stored: str, shape: list[int] | None = None) -> str:
    return f"tf.io.FixedLenSequenceFeature({shape or []}, {stored}, allow_missing=True)"


def _fixed(stored: str, shape: list[int]) -> str:
    return f"tf.io.FixedLenFeature({shape}, {stored})"


def _converted(values: str, dtype: str) -> str:
    if dtype not in NUMERIC or f"tf.{dtype}" == _stored_dtype(dtype):
        return values
    return f"tf.{'bitcast' if dtype == 'uint64' else 'cast'}({values}, tf.{dtype})"


def _parsed_tensor(changes: Changes, path: str, value: str) -> str:
    dtype = dict(leaves(changes.schema.as_record()))[path].element.kind
    if dtype == "json" or path in (*changes.cast, *changes.fill):
        raise _no_code(f"--decode {path}={TENSOR} with another type than the stored one", path)
    return f"tf.io.parse_tensor({value}, tf.{dtype if dtype in NUMERIC else 'string'})"


class _ExampleParser:
    def __init__(self, schema: Type, images: _Images, changes: Changes | None) -> None:
        self._images, self._changes = images, changes
        self._wanted = dict(leaves(changes.schema)) if changes else {}
        self._stored = dict(leaves(schema))
        if unstored := sorted(self._wanted.keys() - self._stored.keys()):
            raise _no_code("a field that is not stored so", unstored[0])
        self._features: dict[str, _Tree] = {}
        self._helpers: set[str] = set()
        self._remarks: set[str] = set()
        self._result = self._node(schema.as_record(), "", (), optional=False)

    def code(self) -> str:
        remarks = "".join(f"# {remark}\n" for remark in sorted(self._remarks))
        helpers = "".join(f"\n{code}" for name, code in _HELPERS.items() if name in self._helpers)
        read = "    example = tf.io.parse_single_example(serialized, FEATURES)\n"
        read = read if self._features else ""
        return (
            f"{remarks}FEATURES = {_literal(self._features)}\n{helpers}\n\n"
            f"def parse(serialized):\n{read}    return {_literal(self._result, '    ')}\n"
        )

    def _node(self, node: Type, path: str, above: tuple[Dimension, ...], optional: bool) -> _Tree:
        optional = optional or (node.optional and bool(path))
        if node.kind == "list":
            return self._node(node.item, path, (*above, dimension_of(node)), optional)
        if node.kind == "struct":
            return {
                name: self._node(child, join_path(path, name), above, optional)
                for name, child in node.children
                if child.element.kind != "loose"
            }
        is_filled = bool(self._changes and path in self._changes.fill)
        if optional and not is_filled:
            self._remarks.add(
                "A field that may be missing is a list, which is empty where it is missing."
            )
        sizes = [max(each.length, VARIES) for each in above]
        placement = leaf_placement(node, above)
        value = self._leaf(path, node.kind, sizes, placement, optional or is_filled)
        if self._changes:
            value = self._changed(self._changes, path, value, node, sizes, optional)
        if is_marked_image(self._wanted.get(path, node)) and not (above or optional):
            return self._image(value, self._images.get(path, ()))
        return value

    def _image(self, value: str, forms: Collection[Form]) -> str:
        if not (dtype := common_dtype(forms)) or any(each.kind not in _DECODED for each in forms):
            self._remarks.add(
                "Images stay bytes if their depths differ, or TensorFlow lacks their format."
            )
            return value
        depth = "" if dtype == "uint8" else f", dtype=tf.{dtype}"
        channels = common_channels(forms)
        return f"tf.io.decode_image({value}, channels={channels}{depth}, expand_animations=False)"

    def _changed(
        self, changes: Changes, path: str, value: str, leaf: Type, sizes: list[int], optional: bool
    ) -> str:
        """From the stored `value` to what --decode, --cast, --scalars and --fill make of it."""
        if not (wanted := self._wanted.get(path)):
            raise _no_code("its new type", path)
        dtype, target, shape = leaf.kind, wanted.element, list(wanted.shape)
        if path in changes.decode:
            is_single = set(sizes) <= {1} and not optional
            if (text := changes.decode[path]) == TENSOR:
                if not is_single:
                    raise _no_code("tensors that are missing or in lists", path)
                return _parsed_tensor(changes, path, f"tf.reshape({value}, [])")
            raw = parse_raw_array(path, text)
            dtype = raw.leaf.kind
            value = self._call("_numbers", value, f"tf.{dtype}")
            if raw.size_paths:
                if not is_single or dtype != target.kind or path in changes.fill:
                    raise _no_code(f"this --decode {path}={text}", path)
                axes = ", ".join(self._axes(path, size) for size in raw.sizes or ())
                return f"tf.reshape({value}, tf.concat([{axes}], 0))"
        is_numeric = dtype in NUMERIC and target.kind in NUMERIC
        is_alike = dtype == target.kind or (dtype in TEXT and target.kind in TEXT)
        is_converted = leaf.logical and target.logical and leaf.logical != target.logical
        is_too_wide = "float128" in (dtype, target.kind) and (dtype != leaf.kind or not is_alike)
        if not (is_numeric or is_alike) or is_converted or is_too_wide:
            raise _no_code(f"making {target} of {leaf}", path)
        if not is_alike:
            value = f"tf.cast({value}, tf.{target.kind})"
        if path in changes.fill:
            filler = changes.fill[path]
            if VARIES in shape or target.logical or not isinstance(filler, int | float | str):
                raise _no_code("this --fill", path)
            literal = f"float('{filler}')" if isinstance(filler, float) else ascii(filler)
            literal = ascii(str(filler)) if target.kind in TEXT else literal
            value = self._call("_filled", value, literal, prod(shape))
        elif shape == sizes and path not in changes.decode:
            return value
        elif optional and VARIES not in shape:
            shape = [VARIES, *shape]
        if shape.count(VARIES) > 1:
            raise _no_code(f"giving it the shape {shape}", path)
        return f"tf.reshape({value}, {shape})"

    def _axes(self, path: str, size: int | str) -> str:
        if isinstance(size, int):
            return f"tf.constant([{size}], tf.int64)"
        if size not in self._stored or self._stored[size].element.kind not in INTEGERS:
            raise _no_code(f"taking a size from '{size}'", path)
        return f"tf.reshape(example[{size!a}], [-1])"

    def _read(self, key: str, feature: str) -> str:
        self._features[key] = feature
        return f"example[{key!a}]"

    def _call(self, helper: str, *arguments: object) -> str:
        self._helpers.add(helper)
        return f"{helper}({', '.join(map(str, arguments))})"

    def _leaf(
        self, path: str, dtype: str, sizes: list[int], placement: Placement, optional: bool
    ) -> str:
        rank, stored = placement.ragged_rank, _stored_dtype(dtype)
        key = path + "/value" * placement.with_shape
        if placement.encoding == "none" and not rank and 0 not in sizes:
            if VARIES not in sizes:
                feature = _any_length(stored, sizes) if optional else _fixed(stored, sizes)
                return _converted(self._read(key, feature), dtype)
            if sizes[0] == VARIES:
                return _converted(self._read(key, _any_length(stored, sizes[1:])), dtype)
        values_key = key + "/ragged_flat_values" * bool(rank)
        lengths = [
            self._read(f"{key}/ragged_row_lengths_{axis}", _any_length("tf.int64"))
            for axis in range(rank - 1)
        ]
        if placement.encoding == "none":
            values = _converted(self._read(values_key, _any_length(stored)), dtype)
            return self._shaped(values, sizes, lengths, optional)
        cells = self._read(values_key, _any_length("tf.string"))
        if placement.encoding == "zlib":
            cells = f"tf.io.decode_compressed({cells}, 'ZLIB')"
        outer = len(sizes) - placement.cell_rank
        if dtype == "float128":
            self._remarks.add("TensorFlow has no float128, so each such number stays 16 bytes.")
            dtype, sizes = "uint8", [*sizes, 16]
        values = self._call("_numbers", cells, f"tf.{dtype}")
        cell = sizes[outer:]
        if placement.with_shape:
            shapes = self._read(f"{path}/shape", _any_length("tf.int64", [len(cell)]))
            if not outer:
                return f"tf.reshape({values}, tf.reduce_sum({shapes}, 0))"
        elif outer and VARIES in cell:
            shapes = self._call("_shapes", cells, cell, f"{-prod(cell)} * tf.{dtype}.size")
        else:
            return self._shaped(values, sizes, lengths, optional)
        arrays = self._call("_arrays", values, shapes)
        for size in reversed(sizes[max(rank, 1) : outer]):
            width = size if size >= 0 else f"tf.size({cells}) // {-prod(sizes[:outer])}"
            arrays = f"tf.RaggedTensor.from_uniform_row_length({arrays}, {width})"
        return _with_rows(arrays, lengths)

    def _shaped(self, values: str, sizes: list[int], lengths: list[str], optional: bool) -> str:
        if lengths:
            inner = ", ".join(map(str, sizes[len(lengths) + 1 :]))
            if inner:
                values = f"tf.reshape({values}, [tf.reduce_sum({lengths[-1]}), {inner}])"
            return _with_rows(values, lengths)
        if optional and VARIES not in sizes and 0 not in sizes:
            sizes = [VARIES, *sizes]
        return values if sizes == [VARIES] else f"tf.reshape({values}, {sizes})"


def _with_rows(values: str, lengths: list[str]) -> str:
    if not lengths:
        return values
    return f"tf.RaggedTensor.from_nested_row_lengths({values}, [{', '.join(lengths)}])"


def _sequence_parser(schema: Type) -> str:
    features: dict[str, dict[str, _Tree]] = {"context": {}, "feature_lists": {}}
    for part, found in features.items():
        holder = schema.fields.get(part, LOOSE_RECORD)
        for name, field in holder.fields.items():
            stored, shape = _stored_dtype(field.element.kind), list(field.shape)
            optional = field.optional or holder.optional
            ragged = f"tf.io.RaggedFeature({stored}, row_splits_dtype=tf.int64)"
            if part == "context":
                found[name] = ragged if VARIES in shape or optional else _fixed(stored, shape)
            elif (
                VARIES in shape[1:]
                or field.element.optional
                or any(each.optional for _, each in field.children)
            ):
                found[name] = ragged
            else:
                found[name] = _any_length(stored, shape[1:])
    head = (
        f"CONTEXT = {_literal(features['context'])}\nFEATURE_LISTS = "
        f"{_literal(features['feature_lists'])}\n"
    )
    read = (
        "context, lists = tf.io.parse_single_sequence_example(serialized, CONTEXT, FEATURE_LISTS)"
    )
    if not any(features.values()):
        read = "context, lists = {}, {}"
    return (
        f"{head}\n\ndef parse(serialized):\n    {read}\n    return "
        f"{{'context': context, 'feature_lists': lists}}\n"
    )
