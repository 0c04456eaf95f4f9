"""The read options that choose and declare fields, such as --fields, --cast and --fill."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dscli.core.codec import Codec
from dscli.core.errors import UsageError
from dscli.core.fields import requiring_fields
from dscli.core.literals import packed_literal
from dscli.core.nodes import conformer, plain_node
from dscli.core.paths import choose, join_path, type_at, with_type_at
from dscli.core.profile import Profile, profile_rows
from dscli.core.stream import Stream
from dscli.core.types import (
    LOOSE,
    LOOSE_DTYPE,
    NUMERIC,
    TEXT,
    UNSETTLED,
    VARIES,
    Type,
    list_of,
    parse_type,
    struct,
    tensor,
)
from dscli.kernel import records
from dscli.kernel.rows import Converter
from dscli.reading.config import ReadOptions

_SAMPLE = 1000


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
        shaped = shaped.then(
            records.nest_under(name), struct({name: LOOSE if schema.kind == "loose" else schema})
        )
    if options.fields:
        shaped = shaped.then(
            records.keep_fields(options.fields), choose(shaped.schema, options.fields)
        )
    for path, text in options.decode.items():
        shaped = _decode(shaped, path, text)
    for path, text in options.cast.items():
        shaped = _cast(shaped, path, text)
    if options.schema:
        from dscli.reading.schema_file import load_schema

        declared = load_schema(options.schema)
        declared = allow_missing(
            choose(declared, options.fields) if options.fields else declared, list(options.fill)
        )
        shaped = shaped.then(
            conformer(declared, "adopt", advice=f" (by --schema {options.schema})"), declared
        )
    return shaped


def allow_missing(schema: Type, paths: Sequence[str]) -> Type:
    """Lets fields be missing until --fill gets to them."""
    for path in paths:
        schema = with_type_at(schema, path, lambda field: _all_optional(field, True))
    return schema


def _all_optional(field: Type, optional: bool) -> Type:
    if field.kind == "loose":
        return field
    item = (
        {"children": (("", _all_optional(field.item, optional)),)} if field.kind == "list" else {}
    )
    return replace(field, optional=optional, **item)  # type: ignore[arg-type]


def _decode(shaped: Shaped, path: str, text: str) -> Shaped:
    dtype, shape = parse_type(text)
    if dtype not in NUMERIC or (shape or ()).count(VARIES) > 1:
        raise UsageError(
            f"--decode {path}={text} needs a numeric dtype, and at most one size of -1"
        )
    array = list_of(Type(dtype), UNSETTLED) if shape is None else tensor(Type(dtype), shape)

    def decoded(field: Type) -> Type:
        if field.kind == "list":
            return field.with_item(decoded(field.item))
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
            return (
                _all_optional(whole, True)
                if field.kind == "loose"
                else replace(whole, optional=field.optional)
            )
        if field.kind == "list":
            return field.with_item(cast(field.item))
        # The shape of a loose field is still to be settled.
        return LOOSE.with_hints(**{LOOSE_DTYPE: dtype}) if field.kind == "loose" else leaf

    schema = with_type_at(shaped.schema, path, cast)
    return shaped.then(conformer(_only(schema, [path]), "cast"), schema)


def _only(schema: Type, paths: Sequence[str]) -> Type:
    """The type that says nothing but what `schema` says of these fields."""

    def opened(node: Type, parent: str) -> Type:
        if parent in paths:
            return node
        if node.kind == "list":
            return node.with_item(opened(node.item, parent))
        fields = {name: opened(child, join_path(parent, name)) for name, child in node.children}
        return replace(node, open=node.kind == "struct").with_fields(fields)

    return schema if schema.is_bare else opened(choose(schema, paths), "")


def finish_shaping(
    stream: Stream, options: ReadOptions, stored_names: Callable[[], Iterable[str]]
) -> Stream:
    """What applies to the inputs together."""
    stream = requiring_fields(
        stream, [*options.fields, *options.decode, *options.cast, *options.fill], stored_names
    )
    features = {}
    if options.scalars or (options.fill and not stream.schema.is_declared):
        features = dict(_features(profile_rows(stream.head(_SAMPLE), stream.codec), ""))
    if options.scalars:
        stream = _scalars(stream, features)
    for path, value in options.fill.items():
        stream = _fill(stream, path, value, features.get(path))
    return stream


def _features(profile: Profile, parent: str) -> Iterator[tuple[str, Profile]]:
    for name, field in profile.fields.items():
        if field.times("feature"):
            yield join_path(parent, name), field
        yield from _features(field, join_path(parent, name))


def _dtype_of(feature: Profile) -> str:
    kinds = feature.item.sights if feature.item else ()
    dtypes = [kind for kind in kinds if kind in (*NUMERIC, *TEXT)]
    return "float32" if "float32" in dtypes else dtypes[0]


def _scalars(stream: Stream, features: dict[str, Profile]) -> Stream:
    schema, paths = stream.schema, []
    for path, seen in features.items():
        if seen.lengths and seen.lengths.least == seen.lengths.most == 1:
            scalar = Type(_dtype_of(seen), optional=True)
            schema = with_type_at(schema, path, lambda _: scalar)  # noqa: B023
            paths.append(path)
    if not paths:
        return stream
    return stream.values().map(conformer(_only(schema, paths), "adopt"), schema=schema)


def _fill(stream: Stream, path: str, value: Any, feature: Profile | None) -> Stream:
    found = [LOOSE]

    def filled(field: Type) -> Type:
        found.append(field)
        return _all_optional(field, False)

    schema = with_type_at(stream.schema, path, filled)
    field = found[-1]
    as_feature = feature is not None and field.kind == "loose"
    if feature and as_feature:
        lengths = feature.lengths
        is_fixed = lengths and lengths.least == lengths.most and not isinstance(value, list)
        field = list_of(
            Type(_dtype_of(feature)), lengths.most or VARIES if lengths and is_fixed else VARIES
        )
    what = f"--fill {path}"
    inside = packed_literal(
        None if isinstance(value, list) and field.shape else value,
        replace(field.element, optional=True),
        what,
    )
    if not isinstance(value, list):
        for size in reversed(field.shape):
            value = [value] * (1 if size == VARIES else size)
    whole = packed_literal(value, field, what)
    return stream.values().map(records.fill_field(path, whole, inside, as_feature), schema=schema)
