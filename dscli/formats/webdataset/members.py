"""Which member holds each field. `kernel/tar/members.hpp` stores the values."""

import re
from collections.abc import Sequence
from functools import partial

from dscli import kernel
from dscli.batch.codec import Codec
from dscli.kernel import IDENTITY, Converter
from dscli.runtime.errors import TypeConflictError
from dscli.schema.conversions import from_nat
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.types import BARE_NAME, COMPLEX, INTEGERS, NUMERIC, TEXT, Type, struct

KEY = "__key__"
RAW_MEMBERS = Codec("tar members", lambda wanted: IDENTITY, "raw")

_HINT = "member"
"""On each field of a sidecar's type: its member's name after the key."""
_BY_CONTENT = ""
_INTEGER_SUFFIXES = ("cls", "index", "id")
_BYTES_SUFFIXES = (
    "jpe?g|png|webp|gif|bmp|tiff?|p[bgp]m|avif|heic|jxl|jp2|exr|svg|pdf|wav|flac|mp3|ogg|opus|m4a|"
    "mp4|mkv|webm|avi|mov|npz|pth?|safetensors|pkl|pickle|pyd|mp|msg|msgpack|cbor|ten|gz|bin"
)


def members_codec(stored: Type | None) -> Codec:
    """For a tar's rows, given the type from its sidecar if it has one."""
    return Codec(RAW_MEMBERS.name, partial(_decoder, stored), stored)


def _decoder(stored: Type | None, wanted: Sequence[str]) -> Converter:
    if not stored:
        return kernel.decode_members()
    record, is_bare = _as_record(stored), stored.kind != "struct"
    decode = kernel.decode_named_members(plain_node(record), _members(record), is_bare)
    return decode.then(conformer(stored, "adopt")).then(from_nat(stored))


def member_encoder(stored: Type) -> Converter:
    record, conform = _as_record(stored), conformer(stored)
    if stored.kind != "struct":
        conform = conform.then(kernel.nest_under(BARE_NAME))
    return conform.then(kernel.encode_members(plain_node(record), _members(record)))


def _as_record(stored: Type) -> Type:
    return stored if stored.kind == "struct" else struct({BARE_NAME: stored})


def _members(record: Type) -> list[str]:
    return [field.hint(_HINT) or name for name, field in record.children]


def without_members(stored: Type) -> Type:
    return stored.map(lambda node: node.with_hints(**{_HINT: None}))


def with_members(schema: Type, wraps_scalars: bool, any_suffix: bool) -> Type:
    """A settled type, with a member for each field. No two can meet, whatever their bytes.

    With `any_suffix` the fields are those of a tar, so bytes need no suffix that is well known.
    """
    if schema.kind != "struct":
        return with_members(_as_record(schema), wraps_scalars, any_suffix).fields[BARE_NAME]
    suffixes = {name: _suffix(field, wraps_scalars) for name, field in schema.children}
    if suffixes.get(KEY, "txt") not in ("txt", "cls", _BY_CONTENT):
        cause = f"a key is text or an integer, not {schema.fields[KEY]}"
        raise TypeConflictError(cause, field=KEY)
    members = {
        name: name
        for name, field in schema.children
        if name == _plain(name) and _names_its_suffix(name, suffixes[name], field, any_suffix)
    }
    taken = {name.rpartition(".")[0] for name in members if "." in name}
    for name, suffix in suffixes.items():
        if name not in members:
            stem, number = _plain(name), 1
            while stem in taken:
                stem, number = f"{_plain(name)}_{number + 1}", number + 1
            taken.add(stem)
            members[name] = f"{stem}.{suffix}"
    return schema.with_fields(
        {name: field.with_hints(**{_HINT: members[name]}) for name, field in schema.children}
    )


def _plain(name: str) -> str:
    """Readers put a name in lower case, and a slash would make it a folder."""
    return re.sub(r"[/\\\x00-\x1f\x7f]", "_", name.lower()) or "_"


def _suffix(field: Type, wraps_scalars: bool) -> str:
    # An Example without a sidecar has a list of one where its writer meant a value.
    is_single = field.kind == "list" and field.length == 1 and not field.item.optional
    if is_single and (field.item.kind in TEXT or (wraps_scalars and field.item.kind in INTEGERS)):
        field = field.item
    if field.kind in TEXT:
        return "txt" if field.kind == "string" else _BY_CONTENT
    if field.kind in INTEGERS:
        return "cls"
    needs_array = field.kind in ("list", "float128", *COMPLEX)
    return "npy" if needs_array and _is_array(field) else "json"


def _is_array(field: Type) -> bool:
    return (
        field.element.kind in NUMERIC
        and not any(each.item.optional for each in field.lists)
        and all(each.length >= 0 or each.even for each in field.lists[1:])
    )


def _names_its_suffix(name: str, suffix: str, field: Type, any_suffix: bool) -> bool:
    """Whether a member of this very name is read as what the field holds."""
    last = name.rpartition(".")[2]
    if last == "json":
        return suffix != _BY_CONTENT
    if last == "npy":
        return _is_array(field)
    if suffix == _BY_CONTENT:
        is_untyped = last not in ("txt", *_INTEGER_SUFFIXES)
        return is_untyped if any_suffix else bool(re.fullmatch(_BYTES_SUFFIXES, last))
    return last in _INTEGER_SUFFIXES if suffix == "cls" else last == suffix
