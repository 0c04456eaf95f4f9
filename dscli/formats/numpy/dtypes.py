"""NumPy dtypes to and from dscli's types."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.codec import Codec
from dscli.kernel import Node
from dscli.runtime.errors import DataError
from dscli.schema.conversions import from_nat, logical_leaves
from dscli.schema.features import tokenizer_of, with_tokenizer
from dscli.schema.logical import NULL, numpy_dtype, of_numpy
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, INTEGERS, NUMERIC, REQUIRED, TEXT, Type, struct, tensor

DType = np.dtype[Any]

_HINT = "numpy"
_KINDS = {"U": "string", "S": "bytes", "V": "bytes", "M": "int64", "m": "int64"}


def _leaf_kind(dtype: DType) -> str:
    if dtype.hasobject:
        raise DataError(
            "an object array is a pickle, which dscli never loads; "
            "save it again with a numeric or string dtype"
        )
    kind = dtype.name if dtype.name in NUMERIC else _KINDS.get(dtype.kind, dtype.name)
    if kind not in (*NUMERIC, *TEXT):
        raise DataError(f"the dtype {dtype} is not supported")
    return kind


def _offsets(dtype: DType) -> list[int]:
    return [dtype.fields[name][1] for name in dtype.names or ()]  # type: ignore[index]


def _signature(dtype: DType) -> list[list[Any]]:
    return [[name, dtype[name].itemsize] for name in dtype.names or ()]


def type_of(dtype: DType, shape: tuple[int, ...] = ()) -> Type:
    """Hints keep what the type leaves out: byte order, widths, time units and padding."""
    if dtype.subdtype:
        return type_of(dtype.subdtype[0], shape + dtype.subdtype[1])
    if dtype.names is not None:
        packing = json.dumps([_signature(dtype), _offsets(dtype), dtype.itemsize])
        element = struct({name: type_of(dtype[name]) for name in dtype.names})
        return tensor(element.with_hints(numpy=packing), shape)
    kind = _leaf_kind(dtype)
    is_plain = kind in NUMERIC and dtype == numeric_dtype(kind)
    leaf = Type(kind, logical=of_numpy(dtype.str))
    return tensor(leaf.with_hints(numpy=None if is_plain else dtype.str), shape)


def with_wide_times(schema: Type) -> Type:
    """NumPy's times all have 64 bits, and may be NaT."""

    def widened(node: Type) -> Type:
        return replace(node, kind="int64").with_hints(**{REQUIRED: None}) if node.is_time else node

    return schema.map(widened)


def with_meanings(found: Type, declared: Type | None, member: str = "") -> Type:
    """Adds what no dtype tells: a zone, a decimal, a tokenizer. The dtype has the last word."""
    if declared is None:
        return found
    if found.is_bare and declared.is_bare:
        return _with_meanings(found, declared)
    fields = declared.as_record().fields
    if found.kind == "struct" and found.fields.keys() <= fields.keys() and not member:
        return _with_meanings(found, declared.as_record())
    # One field makes a plain array.
    field = fields.get(member) or next(iter(fields.values()), None)
    return _with_meanings(found, field) if field else found


def _with_meanings(found: Type, declared: Type) -> Type:
    if found.kind == "list":
        return found.with_item(_with_meanings(found.item, declared))
    if found.kind == "struct":
        return found.merge_children(declared.element, _with_meanings)
    if found.kind in INTEGERS:
        found = with_tokenizer(found, tokenizer_of(declared))
    logical = declared.element.logical
    if not logical or logical == NULL:
        return found
    if logical.is_time:
        fits = found.logical and numpy_dtype(found.logical) == numpy_dtype(logical)
    else:
        fits = found.kind == "string"
    return replace(found, logical=logical) if fits else found


def sidecar_type(schema: Type) -> Type | None:
    """The type for a sidecar, if it says more than the dtype does."""
    for _, logical in logical_leaves(schema):
        if not logical.is_time or of_numpy("<" + numpy_dtype(logical)) != logical:
            return schema
    return schema if any(map(tokenizer_of, schema.walk())) else None


def dtype_of(schema: Type) -> tuple[DType, tuple[int, ...]]:
    """The dtype and the shape of one value of a settled, rectangular type."""
    element = schema.element
    dtype = _struct_dtype(element) if element.kind == "struct" else _leaf_dtype(element)
    return dtype, schema.shape


def packed_dtype(fields: dict[str, tuple[DType, tuple[int, ...]]]) -> DType:
    formats = [(dtype, shape) if shape else dtype for dtype, shape in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats})  # type: ignore[call-overload, no-any-return, unused-ignore]


def _struct_dtype(element: Type) -> DType:
    if "" in element.fields:
        raise ValueError("a field with an empty name would be taken for padding")
    packed = packed_dtype({name: dtype_of(field) for name, field in element.children})
    try:
        signature, offsets, itemsize = json.loads(element.hint(_HINT) or "")
        if signature != _signature(packed):
            return packed
        named = {"names": packed.names, "formats": [packed[name] for name in element.fields]}
        padded: DType = np.dtype({**named, "offsets": offsets, "itemsize": itemsize})  # type: ignore[call-overload, unused-ignore]
        return padded if padded.descr else packed
    except (ValueError, TypeError):
        return packed


def was_structured(schema: Type) -> bool:
    """Whether these very fields were read from a structured array."""
    try:
        return [name for name, _ in json.loads(schema.hint(_HINT) or "")[0]] == list(schema.fields)
    except (ValueError, TypeError):
        return False


def _leaf_dtype(leaf: Type) -> DType:
    hint = leaf.hint(_HINT) or ""
    hinted = np.dtype(hint) if re.fullmatch(r"[<>|][biufcSUVMm]\d{1,9}(\[\w+\])?", hint) else None
    if hinted is not None and _leaf_kind(hinted) != leaf.kind:
        hinted = None
    if leaf.logical and leaf.is_time and leaf.kind == "int64" and hinted is None:
        return np.dtype(numpy_dtype(leaf.logical))
    if leaf.kind not in TEXT:
        return numeric_dtype(leaf.kind) if hinted is None else hinted
    letter, unit = ("U", 4) if leaf.kind == "string" else ("S", 1)
    width = max(1, int(leaf.hint("width") or 0))
    if hinted is not None and hinted.itemsize >= width * unit:
        return hinted
    return np.dtype(f"{letter}{width}")


def numpy_node(
    dtype: DType, shape: tuple[int, ...], name: str = "", path: str = "", offset: int = 0
) -> Node:
    if dtype.subdtype:
        return numpy_node(dtype.subdtype[0], shape + dtype.subdtype[1], name, path, offset)
    if shape:
        item = numpy_node(dtype, shape[1:], path=path)
        width = dtype.itemsize * int(np.prod(shape, dtype=object))
        return Node("list", name=name, children=[item], length=shape[0], offset=offset, width=width)
    if dtype.names is not None:
        children = [
            numpy_node(dtype[field], (), field, join_path(path, field), at)
            for field, at in zip(dtype.names, _offsets(dtype), strict=True)
        ]
        return Node("struct", name=name, children=children, offset=offset, width=dtype.itemsize)
    return Node(
        _leaf_kind(dtype),
        name=name,
        path=path or BARE_NAME,
        offset=offset,
        width=dtype.itemsize,
        swapped=dtype.byteorder == ">",
        zero_padded=dtype.kind == "S",
    )


def array_codec(dtype: DType, shape: tuple[int, ...], name: str = "array") -> Codec:
    """Rows that are the bytes of one value of this dtype and shape."""
    return Codec(
        name,
        lambda wanted: kernel.decode_numpy(numpy_node(dtype, shape)).then(from_nat(type_of(dtype))),
        (dtype, shape),
        narrow_floats=name == "array",
    )
