"""The read options that choose and declare fields, such as --fields, --cast and --fill."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from dscli import kernel
from dscli.batch.codec import Codec
from dscli.formats.tfrecord.placement import dimension_of, leaf_placement
from dscli.formats.tfrecord.records import LOOSE_EXAMPLE, example_codec
from dscli.kernel import Converter
from dscli.nodes.fields import requiring_fields
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Stream
from dscli.reading.schema_file import load_schema
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.schema.decoding import TENSOR, decoding, parse_raw_array
from dscli.schema.features import tokenizer_of, with_features_of, with_tokenizer
from dscli.schema.literals import packed_literal
from dscli.schema.logical import NULL
from dscli.schema.nodes import conformer, rounding
from dscli.schema.paths import choose, join_path, lies_within, type_at, with_type_at
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.types import (
    INTEGERS,
    LOOSE,
    LOOSE_DTYPE,
    NUMERIC,
    TEXT,
    VARIES,
    Type,
    list_of,
    parse_type,
    struct,
    tensor,
)

_SAMPLE = 1000
_LARGEST_FILL = 1 << 26


class Shaped(NamedTuple):
    """Rows on their way to values of a type."""

    convert: Converter
    schema: Type

    def then(self, convert: Converter, schema: Type) -> "Shaped":
        return Shaped(self.convert.then(convert), schema)


def shape_input(
    codec: Codec, schema: Type, name: str | None, options: ReadOptions, float32: bool = False
) -> Shaped:
    """What applies to each input on its own, so that it can settle a conflict between inputs."""
    shaped = Shaped(codec.decoder(() if name else options.fields), schema)
    if name:
        shaped = shaped.then(
            kernel.nest_under(name), struct({name: LOOSE if schema.kind == "loose" else schema})
        )
    if options.fields:
        shaped = shaped.then(
            kernel.keep_fields(options.fields), choose(shaped.schema, options.fields)
        )
    for path, text in options.decode.items():
        shaped = _decode(shaped, path, text, options.fields)
    for path, text in options.cast.items():
        shaped = _cast(shaped, path, text)
    if options.schema:
        is_plain_example = codec == LOOSE_EXAMPLE and not (name or options.decode or options.cast)
        shaped = _declare(shaped, options.schema, options, is_plain_example, float32)
    return shaped


def _declare(
    shaped: Shaped, file: str, options: ReadOptions, is_plain_example: bool, float32: bool
) -> Shaped:
    whole = allow_missing(load_schema(file), list(options.fill))
    declared = choose(whole, options.fields) if options.fields else whole
    advice = f" (by --schema {file})"
    adopt = conformer(rounding(declared, float32), "adopt", advice=advice, source=shaped.schema)
    shaped = shaped.then(adopt, with_features_of(declared, shaped.schema))
    if not is_plain_example or _is_one_list_per_field(whole):
        return shaped
    # A shard that lost its sidecar has the schema's placement; another writer's may still fit.
    laid_out = example_codec(whole).decoder(options.fields).then(adopt)
    return Shaped(kernel.either(laid_out, shaped.convert), declared)


def _is_one_list_per_field(schema: Type) -> bool:
    """Whether an Example holds each field's own values, under its own name."""
    for field in schema.as_record().fields.values():
        if field.element.kind in ("struct", "json", "bool", "uint64"):
            return False
        lists = [dimension_of(node) for node in field.lists]
        placement = leaf_placement(field.element, lists)
        if placement.encoding != "none" or placement.ragged_rank:
            return False
    return True


def allow_missing(schema: Type, paths: Sequence[str]) -> Type:
    """Lets fields be missing until --fill gets to them."""
    for path in paths:
        schema = with_type_at(schema, path, lambda field: _all_optional(field, True))
    return schema


def _all_optional(field: Type, optional: bool) -> Type:
    if field.kind == "loose":
        return field
    inner = field.with_item(_all_optional(field.item, optional)) if field.kind == "list" else field
    return replace(inner, optional=optional)


def _decode(shaped: Shaped, path: str, text: str, fields: Sequence[str]) -> Shaped:
    for name in parse_raw_array(path, text).size_paths if fields and text != TENSOR else ():
        if not lies_within(name, fields):
            raise UsageError(
                f"--decode {path} takes a size from '{name}', which --fields leaves out; "
                f"name it there, and add 'then select --drop {name}'"
            )
    return shaped.then(*decoding(shaped.schema, path, text))


def _cast(shaped: Shaped, path: str, text: str) -> Shaped:
    wanted, shape = parse_type(text)
    if type_at(shaped.schema, path) is None:
        return shaped

    def cast(field: Type) -> Type:
        may_be_null = field.element.stores_nat and not wanted.stores_nat
        leaf = replace(wanted, optional=field.element.optional or may_be_null)
        if leaf.kind in INTEGERS and leaf.kind != "int64":  # which asks for plain numbers
            leaf = with_tokenizer(leaf, tokenizer_of(field))
        if shape is not None or leaf.kind == "json":
            whole = tensor(leaf, shape or ())
            return (
                _all_optional(whole, True)
                if field.kind == "loose"
                else replace(whole, optional=field.optional or (may_be_null and not whole.shape))
            )
        if field.kind == "list":
            return field.with_item(cast(field.item))
        if field.kind != "loose":
            return leaf
        # The shape of a loose field is still to be settled.
        return replace(LOOSE, logical=leaf.logical, hints=leaf.hints).with_hints(
            **{LOOSE_DTYPE: leaf.kind}
        )

    schema = with_type_at(shaped.schema, path, cast)
    return shaped.then(conformer(_only(schema, [path]), "cast", source=shaped.schema), schema)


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
    seen: dict[str, Profile] = {}
    if options.scalars or (options.fill and not stream.schema.is_declared):
        seen = dict(_by_path(profile_rows(stream.head(_SAMPLE), stream.codec), ""))
    if options.scalars:
        stream = _scalars(stream, {path: one for path, one in seen.items() if one.times("feature")})
    for path, value in options.fill.items():
        stream = _fill(
            _with_parents(stream, path, seen), path, value, seen.get(path, EMPTY_PROFILE)
        )
    return stream


def _by_path(profile: Profile, parent: str) -> Iterator[tuple[str, Profile]]:
    for name, field in profile.fields.items():
        yield join_path(parent, name), field
        yield from _by_path(field, join_path(parent, name))


def _dtype_of(feature: Profile) -> str:
    kinds = feature.item.observations if feature.item else ()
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


def _with_parents(stream: Stream, path: str, seen: dict[str, Profile]) -> Stream:
    """Where `a` is missing, filling a/b makes the object `a`, not a field named a/b."""

    def present(parent: Type) -> Type:
        if parent.kind != "struct" or not parent.optional:
            return parent
        fields = {name: replace(field, optional=True) for name, field in parent.children}
        return replace(parent, optional=False).with_fields(fields)

    null = packed_literal(None, LOOSE, "--fill")
    for parent in (path[:at] for at, letter in enumerate(path) if letter == "/"):
        declared = type_at(stream.schema, parent) or LOOSE
        is_declared_object = declared.kind == "struct" and not declared.open
        if is_declared_object or seen.get(parent, EMPTY_PROFILE).times("object"):
            empty = packed_literal({}, struct({}) if is_declared_object else LOOSE, "--fill")
            schema = with_type_at(stream.schema, parent, present)
            stream = stream.values().map(
                kernel.fill_field(parent, empty, null, False), schema=schema
            )
    return stream


def _like_the_others(seen: Profile, value: Any) -> Type:
    """The type of a loose field's filler, as far as the field's first values tell."""
    lengths = seen.lengths
    is_fixed = lengths and lengths.least == lengths.most and not isinstance(value, list)
    length = lengths.most if lengths and is_fixed and lengths.most else VARIES
    if seen.times("feature"):
        return list_of(Type(_dtype_of(seen)), length)
    values = seen.count - seen.times("null")
    if values and seen.times("string") == values and isinstance(value, int | float):
        return Type("string")
    if seen.item and seen.times("list") == values and length != VARIES:
        return list_of(_like_the_others(seen.item, value), length)
    return LOOSE


def _fill(stream: Stream, path: str, value: Any, seen: Profile) -> Stream:
    found = [LOOSE]

    def filled(field: Type) -> Type:
        field = field.map(lambda node: LOOSE if node.logical == NULL else node)
        found.append(field)
        return _all_optional(field, False)

    schema = with_type_at(stream.schema, path, filled)
    field = found[-1]
    as_feature = bool(seen.times("feature")) and field.kind == "loose"
    if as_feature or (field == LOOSE and not isinstance(value, list)):
        field = _like_the_others(seen, value)
    what, field = f"--fill {path}", rounding(field, stream.settings.float32)
    inside = packed_literal(
        None if isinstance(value, list) and field.shape else value,
        replace(field.element, optional=True),
        what,
    )
    if not isinstance(value, list):
        if prod(max(size, 1) for size in field.shape) > _LARGEST_FILL:
            raise UsageError(f"{what} makes at most {_LARGEST_FILL:,} values, so no {field}")
        for size in reversed(field.shape):
            value = [value] * (1 if size == VARIES else size)
    whole = packed_literal(value, field, what)
    return stream.values().map(kernel.fill_field(path, whole, inside, as_feature), schema=schema)
