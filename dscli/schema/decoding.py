"""The types of --decode: a TensorProto, or a raw array whose sizes may be those in other fields."""

import re
from dataclasses import replace
from typing import NamedTuple

from dscli import kernel
from dscli.kernel import Converter
from dscli.runtime.errors import UsageError, suggestion
from dscli.schema.nodes import plain_node
from dscli.schema.paths import leaves, type_at, with_type_at
from dscli.schema.types import (
    DTYPES,
    INTEGERS,
    LOOSE,
    LOOSE_DTYPE,
    NUMERIC,
    UNSETTLED,
    VARIES,
    Type,
    list_of,
    parse_type,
    tensor,
)

TENSOR = "tensor"
_MAX_RANK = 64


class RawArray(NamedTuple):
    leaf: Type
    sizes: tuple[int | str, ...] | None
    """Each is a number, or the path of a field. None is one axis of any size."""

    @property
    def size_paths(self) -> list[str]:
        return [size for size in self.sizes or () if isinstance(size, str)]


def parse_raw_array(path: str, text: str) -> RawArray:
    if re.match(rf"{TENSOR}\b", text):
        raise UsageError(f"--decode {path}={TENSOR} takes no shape; --cast can declare one")
    if re.fullmatch(r"\w+", text) and text not in DTYPES:
        raise UsageError(f"'{text}' is not a dtype{suggestion(text, (*NUMERIC, TENSOR))}")
    match = re.fullmatch(r"(.*)\[([^][]+)\]\s*", text)
    words = [word.strip() for word in match[2].split(",")] if match else []
    names = {at: word for at, word in enumerate(words) if re.search(r"[^-+.\d\s]", word)}
    if match and names and match[1].strip() in NUMERIC:
        plain = ",".join("1" if at in names else word for at, word in enumerate(words))
        leaf, shape = parse_type(f"{match[1]}[{plain}]")
    else:
        (leaf, shape), names = parse_type(text), {}
    if leaf.kind not in NUMERIC or (shape or ()).count(VARIES) > 1:
        raise UsageError(
            f"--decode {path}={text} needs a numeric dtype, and at most one size of -1"
        )
    if len(shape or ()) > _MAX_RANK:
        raise UsageError(f"--decode {path}: an array has at most {_MAX_RANK} dimensions")
    return RawArray(leaf, shape and tuple(names.get(at, size) for at, size in enumerate(shape)))


def decoding(schema: Type, path: str, text: str) -> tuple[Converter, Type]:
    """The converter for records of this type, and the type that it gives them."""
    if text == TENSOR:
        convert, array = kernel.parse_tensors(path), LOOSE
    elif (raw := parse_raw_array(path, text)).size_paths:
        sizes = raw.sizes or ()
        given = tensor(raw.leaf, (size if isinstance(size, int) else 1 for size in sizes))
        size_paths = [size if isinstance(size, str) else "" for size in sizes]
        convert = kernel.decode_field(path, plain_node(given, path=path), size_paths)
        array = _shaped_by_fields(schema, path, raw)
    else:
        fixed = [int(size) for size in raw.sizes or ()]
        array = list_of(raw.leaf, UNSETTLED) if raw.sizes is None else tensor(raw.leaf, fixed)
        convert = kernel.decode_field(path, plain_node(array, path=path))

    def decoded(field: Type) -> Type:
        if field.kind == "list":
            return field.with_item(decoded(field.item))
        if "loose" in (field.kind, array.kind):
            return array if array.kind == "loose" else LOOSE
        return replace(array, optional=field.optional)

    return convert, with_type_at(schema, path, decoded)


def _shaped_by_fields(schema: Type, path: str, raw: RawArray) -> Type:
    """A field that is a list gives an axis for each item, so its type must tell the rank."""
    sizes: list[int | None] = []
    for size in raw.sizes or ():
        if isinstance(size, int):
            sizes.append(size)
        elif (field := _size_field(schema, path, size)).kind in INTEGERS:
            sizes.append(UNSETTLED)
        else:
            is_fixed = field.kind == "list" and 0 <= field.length <= _MAX_RANK
            sizes += [UNSETTLED] * field.length if is_fixed else [None]
    array = raw.leaf
    for axis, length in reversed(list(enumerate(sizes))):
        if length is None:
            return LOOSE.with_hints(**{LOOSE_DTYPE: raw.leaf.kind})
        array = list_of(array, length, even=axis > 0)
    return array


def _size_field(schema: Type, path: str, name: str) -> Type:
    if field := type_at(schema, name):
        return field
    known = suggestion(name, dict(leaves(schema)))
    raise UsageError(f"--decode {path} takes a size from '{name}', which is no field{known}")
