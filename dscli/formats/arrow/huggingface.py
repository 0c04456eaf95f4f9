"""Hugging Face's features, which `datasets` keeps in the metadata of an Arrow schema.

Each node of a type keeps its feature in a hint. `datasets` honours a feature only if the column
has exactly the feature's Arrow type, so such columns are written with that.
"""

import json
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa

from dscli.formats.arrow.building import BatchBuilder
from dscli.formats.arrow.schemas import arrow_schema, read_metadata, types_of
from dscli.kernel import Rows
from dscli.runtime.errors import MALFORMED
from dscli.schema.features import HUGGING_FACE, class_names, is_marked_image
from dscli.schema.types import Type

_KEY = b"huggingface"
_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_LISTS = ("List", "LargeList", "Sequence")
_SMALLER = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
_DTYPES = {"halffloat": "float16", "float": "float32", "double": "float64"}
_PLAIN = re.compile(
    r"null|bool|(u?int|float|date)\d+|(large_)?(string|binary)|(time|duration|decimal).*"
)


def types_with_features(schema: pa.Schema) -> tuple[Type, Type]:
    """As `types_of`, for a schema that `datasets` or a `FeatureBuilder` may have made."""
    if _KEY not in (schema.metadata or {}):
        return types_of(schema)
    if (metadata := read_metadata(schema)) and metadata.schema.is_declared:
        types = types_of(_as_built(schema, metadata.schema))
        if types[0] == metadata.schema:
            return types
    records, columns = types_of(schema)
    with suppress(*MALFORMED, IndexError):  # the columns are sound without it
        records = _with_features(records, json.loads(schema.metadata[_KEY])["info"]["features"])
    return records, columns


def _as_built(schema: pa.Schema, declared: Type) -> pa.Schema:
    """The schema as it was before its columns were given their features' types."""
    built = arrow_schema(declared)
    before = dict(zip(built.names, built, strict=True))
    after = {field.name: field.type for field in _described(built, declared)}
    fields = [before[each.name] if after.get(each.name) == each.type else each for each in schema]
    return pa.schema(fields, schema.metadata)


def _with_features(node: Type, feature: Any) -> Type:
    if isinstance(feature, list):  # as versions before 4 wrote a list
        feature = {"_type": "List", "feature": feature[0]}
    name = feature.get("_type")
    if not isinstance(name, str):
        return _with_field_features(node, feature)
    if name not in _LISTS:
        return _keeping(node, feature)
    if node.kind == "struct":  # a Sequence of objects is stored as an object of lists
        inner = feature["feature"].items()
        return _with_field_features(node, {key: {**feature, "feature": of} for key, of in inner})
    if node.kind != "list":
        return node
    item = _with_features(node.item, feature["feature"])
    return _keeping(node.with_item(item), {"_type": name})


def _with_field_features(node: Type, features: dict[str, Any]) -> Type:
    if node.kind != "struct":
        return node
    known = features.keys() & node.fields.keys()
    changed = {name: _with_features(node.fields[name], features[name]) for name in known}
    return node.with_fields({**node.fields, **changed})


def _outline(node: Type) -> list[Any]:
    return [node.kind, node.length, *([name, _outline(child)] for name, child in node.children)]


def _keeping(node: Type, feature: dict[str, Any]) -> Type:
    """A stage that changes a part of an image or an array leaves the hint, but not the outline."""
    outline = None if feature["_type"] in _LISTS else _outline(node)
    hint = json.dumps({"feature": feature, "outline": outline}, sort_keys=True)
    return node.with_hints(**{HUGGING_FACE: hint})


def _kept(node: Type) -> dict[str, Any]:
    with suppress(*MALFORMED):
        kept = json.loads(node.hint(HUGGING_FACE) or "{}")
        is_list = kept["feature"]["_type"] in _LISTS
        if node.kind == "list" if is_list else kept["outline"] == _outline(node):
            return dict(kept["feature"])
    return {}


class FeatureBuilder:
    """Makes record batches that `datasets` loads with their features."""

    def __init__(self, schema: Type) -> None:
        self.plain = BatchBuilder(schema)
        self.schema = _described(self.plain.schema, schema)

    def __call__(self, values: Rows) -> pa.RecordBatch:
        return self.with_features(self.plain(values))

    def with_features(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Of a batch that has the `plain` types, and no slices of lists or structs."""
        if self.schema is self.plain.schema:
            return batch
        columns = list(map(_converted, batch.columns, self.schema.types))
        return pa.record_batch(columns, schema=self.schema)


def _has_features(schema: Type) -> bool:
    return any(
        node.hint(HUGGING_FACE) or is_marked_image(node) or class_names(node)
        for node in schema.walk()
    )


def _described(built: pa.Schema, schema: Type) -> pa.Schema:
    if not _has_features(schema):
        return built
    features, fields = {}, list(built)
    for position, (name, node) in enumerate(schema.as_record().children):
        with suppress(_NoFeature):  # `datasets` works out what it can for the other columns
            features[name], fields[position] = _describe(node, fields[position])
    metadata = {_KEY: json.dumps({"info": {"features": features}})}
    return pa.schema(fields, {**(built.metadata or {}), **metadata})


class _NoFeature(Exception):
    """`datasets` has none for this Arrow type."""


def _describe(node: Type, built: pa.Field) -> tuple[Any, pa.Field]:
    """The feature of a node, and the field that `datasets` expects for it."""
    kept, name, names = _kept(node), built.name, class_names(node)
    if is_marked_image(node):
        return {"_type": "Image"}, pa.field(name, _IMAGE)
    if kept and kept["_type"] not in ("Value", *_LISTS):
        return kept, _field_of(kept, built)
    if names and len(set(map(str, names))) == len(names) and node.kind != "uint64":
        return {"names": names, "_type": "ClassLabel"}, pa.field(name, pa.int64())
    if node.kind == "struct" and pa.types.is_struct(built.type):
        parts = list(map(_describe, node.fields.values(), built.type))
        features = {field.name: feature for feature, field in parts}
        return features, pa.field(name, pa.struct(field for _, field in parts))
    if node.kind == "list" and _is_list(built.type):
        feature, item = _describe(node.item, built.type.value_field)
        length = getattr(built.type, "list_size", -1)
        is_large = kept["_type"] == "LargeList" if kept else pa.types.is_large_list(built.type)
        if is_large and length < 0:
            return {"feature": feature, "_type": "LargeList"}, pa.field(name, pa.large_list(item))
        # Every version knows a Sequence, but one of objects would be an object of lists.
        kind = kept.get("_type") if isinstance(feature.get("_type"), str) else "List"
        shell = {"_type": kind or "Sequence", **({"length": length} if length >= 0 else {})}
        return {"feature": feature, **shell}, pa.field(name, pa.list_(item, length))
    is_small = kept.get("dtype") in ("string", "binary")
    stored = _SMALLER.get(built.type, built.type) if is_small else built.type
    dtype = _DTYPES.get(str(stored), str(stored))
    dtype = dtype.partition("[")[0] if pa.types.is_date(stored) else dtype
    if not _PLAIN.fullmatch(dtype):
        raise _NoFeature
    return {**kept, "dtype": dtype, "_type": "Value"}, pa.field(name, stored)


def _is_list(stored: pa.DataType) -> bool:
    return type(stored) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _field_of(feature: dict[str, Any], built: pa.Field) -> pa.Field:
    """For a feature that is kept whole, such as Audio or Array2D."""
    kind = feature["_type"]
    if kind == "Json" and built.type in _SMALLER:
        return pa.field(built.name, pa.json_())
    extension = {
        "ARROW:extension:name": f"datasets.features.features.{kind}ExtensionType",
        "ARROW:extension:metadata": json.dumps([feature.get("shape"), feature.get("dtype")]),
    }
    is_array = re.fullmatch(r"Array\dD", str(kind))
    return pa.field(built.name, _small(built.type), metadata=extension if is_array else None)


def _small(stored: pa.DataType) -> pa.DataType:
    """With offsets of 32 bits."""
    if pa.types.is_struct(stored):
        return pa.struct((field.name, _small(field.type)) for field in stored)
    if _is_list(stored):
        return pa.list_(_small(stored.value_type), getattr(stored, "list_size", -1))
    return _SMALLER.get(stored, stored)


def _converted(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    """For an array that was just built, and so is no slice."""
    if array.type == wanted:
        return array
    mask = array.is_null() if array.null_count else None
    if pa.types.is_struct(wanted):
        if pa.types.is_struct(array.type):
            parts = [array.field(position) for position in range(wanted.num_fields)]
        else:
            parts = [array, pa.nulls(len(array), pa.string())]
        parts = [_converted(part, field.type) for part, field in zip(parts, wanted, strict=True)]
        return pa.StructArray.from_arrays(parts, fields=list(wanted), mask=mask)
    if not _is_list(wanted):
        return array.cast(wanted)
    items = _converted(array.values, wanted.value_type)
    if pa.types.is_fixed_size_list(wanted):
        return pa.FixedSizeListArray.from_arrays(items, type=wanted, mask=mask)
    if pa.types.is_large_list(wanted):
        return pa.LargeListArray.from_arrays(array.offsets.cast("int64"), items, wanted, mask=mask)
    return pa.ListArray.from_arrays(array.offsets.cast("int32"), items, wanted, mask=mask)
