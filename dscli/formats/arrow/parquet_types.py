"""The Arrow types that Parquet's columns cannot have, and that its footer names all the same.

Columns are written with `storable` types. Readers take the others from the Arrow schema in the
footer, which comes last, and so can leave out any that the values turn out not to fit.
"""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dscli.formats.arrow.annotations import geo_tags
from dscli.formats.arrow.arrow_types import (
    DICTIONARY,
    EXTENSION,
    FIXED,
    FLAT,
    VARIANT,
    is_list,
    is_tensor,
    storage_of,
)
from dscli.formats.arrow.huggingface import FeatureBuilder
from dscli.formats.arrow.schemas import Metadata
from dscli.runtime.errors import TypeConflictError
from dscli.schema.conversions import logical_leaves
from dscli.schema.types import TEXT, Type

_SCHEMA_KEY = b"ARROW:schema"
_UNWRITABLE = (
    FIXED,
    "string_view",
    "binary_view",
    "decimal32",
    "decimal64",
    "fixed_size_binary[0]",
)
_MOST_ENTRIES = {"int8": 1 << 7, "uint8": 1 << 8, "int16": 1 << 15, "uint16": 1 << 16}
_INDICES = (*_MOST_ENTRIES, "int32", "uint32", "int64", "uint64")
_DICTIONARY_VALUES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _plain(node: Type) -> Type:
    return node.with_hints(**{VARIANT: None, EXTENSION: None})


def _flat(tensor: Type) -> Type:
    return tensor.with_hints(**{VARIANT: FLAT, EXTENSION: None})


def _in_parquets_unit(node: Type) -> Type:
    """pyarrow would change the unit too, but not check the range."""
    return node.with_hints(**{VARIANT: "parquet"}) if node.is_time else node


def storable(schema: Type) -> Type:
    for path, logical in logical_leaves(schema):
        if not 0 <= logical.scale <= logical.precision:
            scale = max(0, logical.scale)
            wider = f"decimal[{max(logical.precision - min(0, logical.scale), scale)},{scale}]"
            cause = f"Parquet has no {logical}; use --cast {path}={wider}"
            raise TypeConflictError(cause, field=path)

    def stored(node: Type) -> Type:
        if is_tensor(node):
            return _flat(node)
        if node.hint(VARIANT) in _UNWRITABLE:
            node = replace(_plain(node), length=-1)
        children = tuple((name, stored(of)) for name, of in node.children)
        return replace(node, children=children) if children else node

    return stored(schema).map(_in_parquets_unit)


class Footer(NamedTuple):
    schema: Type
    ordered: bool
    found: Type | None = None
    """The record's type, less what the row groups so far have ruled out."""

    def after(self, group: pa.RecordBatch) -> "Footer":
        found = self.found or self.schema.as_record()
        return self._replace(found=_as_found(found, group.to_struct_array()))

    def tags(self) -> dict[bytes, bytes]:
        found = (self.found or self.schema.as_record()).map(_in_parquets_unit)
        plain = Metadata(self.schema, self.ordered).attach(FeatureBuilder(found).schema)
        schema = pa.schema(map(_with_dictionaries, plain, found.fields.values()), plain.metadata)
        schema = schema.with_metadata({**schema.metadata, **geo_tags(self.schema)})
        return {**schema.metadata, _SCHEMA_KEY: base64.b64encode(schema.serialize())}


def _as_found(node: Type, array: pa.Array, under_null: bool = False) -> Type:
    """The type without what pyarrow could not read these values back as."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    under_null = under_null or array.null_count > 0
    if node.kind == "struct" and pa.types.is_struct(array.type):
        fields = enumerate(node.children)
        return node.with_fields(
            {name: _as_found(child, array.field(at), under_null) for at, (name, child) in fields}
        )
    if is_tensor(node) or node.hint(VARIANT) == FLAT:
        return _flat(node) if under_null or 0 in node.shape else node
    if node.kind == "list" and is_list(array.type):
        if node.hint(VARIANT) == FIXED and (under_null or not node.length):
            node = replace(_plain(node), length=-1)
        return node.with_item(_as_found(node.item, array.values))
    if node.hint(VARIANT) == "fixed_size_binary[0]":
        return _plain(node)
    most = _MOST_ENTRIES.get(node.hint(DICTIONARY) or "")
    if most and node.kind in TEXT and len(array.unique()) > most:
        return node.with_hints(**{DICTIONARY: "int32"})
    return node


def _with_dictionaries(field: pa.Field, node: Type) -> pa.Field:
    stored, index = field.type, node.hint(DICTIONARY)
    if index in _INDICES and node.kind in TEXT and stored in _DICTIONARY_VALUES:
        return field.with_type(pa.dictionary(pa.type_for_alias(index), stored))
    if node.kind == "struct" and pa.types.is_struct(stored):
        return field.with_type(pa.struct(map(_with_dictionaries, stored, node.fields.values())))
    if node.kind == "list" and node.length < 0 and type(stored) in (pa.ListType, pa.LargeListType):
        item = _with_dictionaries(stored.value_field, node.item)
        return field.with_type((pa.list_ if pa.types.is_list(stored) else pa.large_list)(item))
    return field


def readable_metadata(parquet: pq.ParquetFile) -> pq.FileMetaData:
    """pyarrow fails on a null in a list of fixed size, unless it is not told of the size."""

    def nested(stored: pa.DataType) -> Iterator[pa.DataType]:
        yield (stored := storage_of(stored))
        for at in range(stored.num_fields):
            yield from nested(stored.field(at).type)

    if not any(map(pa.types.is_fixed_size_list, nested(pa.struct(parquet.schema_arrow)))):
        return parquet.metadata
    footer = io.BytesIO()
    parquet.metadata.write_metadata_file(footer)
    return pq.read_metadata(io.BytesIO(footer.getvalue().replace(_SCHEMA_KEY, _SCHEMA_KEY.lower())))
