"""The read options that choose and declare fields: --fields, --decode, --cast, --fill and others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dscli.core.codec import VALUES, Codec
from dscli.core.errors import TypeConflictError, UsageError
from dscli.core.nodes import conformer, plain_node
from dscli.core.paths import choose, type_at, with_type_at
from dscli.core.stream import Stream
from dscli.core.types import LOOSE, NUMERIC, UNSETTLED, VARIES, Type, list_of, parse_type, struct, tensor
from dscli.kernel import records
from dscli.kernel.rows import Converter, Fault
from dscli.reading.config import ReadOptions

_SCALAR_SAMPLE = 1000


class Shaped(NamedTuple):
    """Rows on their way to values of a type."""

    convert: Converter
    schema: Type

    def then(self, convert: Converter, schema: Type) -> "Shaped":
        return Shaped(self.convert.then(convert), schema)


def shape_input(codec: Codec, schema: Type, name: str | None, options: ReadOptions) -> Shaped:
    """What applies to each input on its own, so that it can settle a conflict between inputs."""
    shaped = Shaped(codec.decoder(() if name else options.fields), schema)
    if name:
        shaped = shaped.then(records.nest_under(name), struct({name: LOOSE if schema.kind == "loose" else schema}))
    if options.fields:
        shaped = shaped.then(records.keep_fields(options.fields), choose(shaped.schema, options.fields))
    for path, text in options.decode.items():
        shaped = _decode(shaped, path, text)
    for path, text in options.cast.items():
        shaped = _cast(shaped, path, text)
    if options.schema:
        from dscli.reading.schema_file import load_schema

        declared = load_schema(options.schema)
        declared = allow_missing(choose(declared, options.fields) if options.fields else declared, list(options.fill))
        shaped = shaped.then(conformer(declared, "adopt", advice=f" (by --schema {options.schema})"), declared)
    return shaped


def allow_missing(schema: Type, paths: Sequence[str]) -> Type:
    """Lets fields be missing until --fill gets to them."""
    for path in paths:
        schema = with_type_at(schema, path, lambda field: _all_optional(field, True))
    return schema


def _all_optional(field: Type, optional: bool) -> Type:
    if field.kind == "loose":
        return field
    item = {"children": (("", _all_optional(field.item, optional)),)} if field.kind == "list" else {}
    return replace(field, optional=optional, **item)  # type: ignore[arg-type]


def _decode(shaped: Shaped, path: str, text: str) -> Shaped:
    dtype, shape = parse_type(text)
    if dtype not in NUMERIC or (shape or ()).count(VARIES) > 1:
        raise UsageError(f"--decode {path}={text} needs a numeric dtype, and at most one size of -1")
    array = list_of(Type(dtype), UNSETTLED) if shape is None else tensor(Type(dtype), shape)

    def decoded(field: Type) -> Type:
        if field.kind == "list":
            return decoded(field.item) if field.length == 1 and False else field.with_item(decoded(field.item))
        return LOOSE if field.kind == "loose" else replace(array, optional=field.optional)

    node = plain_node(array, path=path)
    return shaped.then(records.decode_field(path, node), with_type_at(shaped.schema, path, decoded))


def _cast(shaped: Shaped, path: str, text: str) -> Shaped:
    dtype, shape = parse_type(text)
    if type_at(shaped.schema, path) is None:
        return shaped

    def cast(field: Type) -> Type:
        leaf = Type(dtype, optional=field.element.optional)
        if shape is not None or dtype == "json":
            whole = tensor(leaf, shape or ())
            return _all_optional(whole, True) if field.kind == "loose" else replace(whole, optional=field.optional)
        if field.kind == "list":
            return field.with_item(cast(field.item))
        # The shape of a loose field is still to be settled.
        return LOOSE.with_hints(dtype=dtype) if field.kind == "loose" else leaf

    schema = with_type_at(shaped.schema, path, cast)
    return shaped.then(conformer(_only(schema, path), "cast"), schema)


def _only(schema: Type, path: str) -> Type:
    """The type that says nothing but what `schema` says of one field."""
    if schema.is_bare:
        return schema
    chosen = choose(schema, [path])

    def opened(node: Type, path: str) -> Type:
        if node.kind == "list":
            return node.with_item(opened(node.item, path))
        fields = {
            name: child if name == path else opened(child, path[len(name) + 1 :])
            for name, child in node.fields.items()
        }
        return replace(node, open=node.kind == "struct").with_fields(fields)

    return opened(chosen, path)


def finish_shaping(stream: Stream, options: ReadOptions) -> Stream:
    """What applies to the inputs together."""
    from dscli.core.fields import requiring_fields

    stream = requiring_fields(stream, [*options.fields, *options.decode, *options.cast, *options.fill])
    if options.scalars:
        stream = _scalars(stream)
    for path, value in options.fill.items():
        stream = _fill(stream, path, value)
    return stream


def _scalars(stream: Stream) -> Stream:
    from dscli.core.profile import profile_rows

    seen = profile_rows(stream.head(_SCALAR_SAMPLE), stream.codec)

    def scalars_of(profile: "Profile", parent: str) -> list[str]:
        found = []
        for name, field in profile.fields.items():
            if field.times("feature") and field.lengths and field.lengths.least == field.lengths.most == 1:
                found.append(join_path(parent, name))
            found += scalars_of(field, join_path(parent, name))
        return found

    paths = scalars_of(seen, "")
    return stream.values().map(records.unwrap_features(paths)) if paths else stream


def _fill(stream: Stream, path: str, value: Any) -> Stream:
    from dscli.core.profile import profile_rows
    from dscli.kernel.objects import from_python

    field = type_at(stream.schema, path) or LOOSE
    if field.kind == "loose":
        inside = whole = _loose_filler(value, field)
        probe = stream.values([path]).map(records.keep_fields([path]))
        if not isinstance(value, list | dict) and _holds_features(profile_rows(probe.head(_SCALAR_SAMPLE), VALUES)):
            whole = records.as_feature()(from_python([value])).to_list()[0]
    else:
        inside, whole = _declared_fillers(value, path, field)
    schema = with_type_at(stream.schema, path, lambda field: _all_optional(field, False))
    return stream.values().map(records.fill_field(path, whole, inside), schema=schema)
