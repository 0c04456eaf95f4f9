"""Chooses the type for which `inspect --tf-spec` prints a parser."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dscli.formats.base import EncodeOptions
from dscli.formats.images.headers import Form, add_forms
from dscli.formats.registry import format_of
from dscli.formats.tfrecord.records import TFRecord, stored_type
from dscli.formats.tfrecord.tf_spec import Changes, tf_spec
from dscli.nodes.stream import Stream
from dscli.reports.inspect.sampling import take_sample
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.schema.features import is_marked_image
from dscli.schema.paths import choose, leaves
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import needs_profile, settle
from dscli.schema.types import Type


class Shaping(NamedTuple):
    """The stream is its files' records, but for these options on fields."""

    options: ReadOptions
    open_stored: Callable[[], Stream]


class _Layout(NamedTuple):
    schema: Type
    """In which only what is missing from some record is optional."""
    images: dict[str, dict[Form, str]]
    sampled: int | None
    """How many records it rests on, if there are more."""


def parser_code(stream: Stream, whole: bool, shaping: Shaping | None = None) -> str:
    """For a TFRecord as it is stored, and for anything else as it would be written."""
    files = [file for file in stream.files if isinstance(format_of(file), TFRecord)]
    if len({file.compression for file in files}) > 1:
        raise UsageError(
            "the files differ in compression, and TensorFlow reads one kind at a time; "
            "name those of one kind, or write them anew with concat"
        )
    tfrecord, changes = TFRecord(), None
    layout = _layout(stream, whole)
    schema, message = layout.schema, stream.codec.name
    if shaping and files and (stored := _stored_stream(shaping)):
        options = shaping.options
        if options.cast or options.decode or options.fill or options.scalars or options.schema:
            changes = Changes(schema, options.decode, options.cast, options.fill)
        schema, message = _layout(stored, whole).schema, stored.codec.name
        schema = choose(schema, options.fields) if options.fields else schema
    is_stored = message in tfrecord.variants
    if not is_stored:  # this also refuses what a TFRecord cannot hold
        message = tfrecord.encoding(stream, schema, EncodeOptions()).variant
    code = tf_spec(schema, message, files[0].compression if files else None, layout.images, changes)
    if layout.sampled:
        stream.settings.note(
            f"the layout is that of the first {layout.sampled:,} records; --all reads every one"
        )
    if files and not is_stored:
        return f"# For the file that dscli would write from these records, not its inputs.\n{code}"
    return code


def _stored_stream(shaping: Shaping) -> Stream | None:
    """None if --schema alone tells how the files are laid out, or if they differ."""
    stored, options = shaping.open_stored(), shaping.options
    if stored.codec.name not in TFRecord.variants:
        return None
    is_told = options.schema and not (stored_type(stored.codec) or options.decode or options.fill)
    return None if is_told else stored


def _layout(stream: Stream, whole: bool) -> _Layout:
    tfrecord = TFRecord()
    schema = stored_type(stream.codec) or stream.schema
    target = tfrecord.limits(stream.codec.name if stream.codec.name in tfrecord.variants else "")
    images: dict[str, dict[Form, str]] = {
        path: {} for path, leaf in leaves(schema) if is_marked_image(leaf)
    }
    is_unsettled = needs_profile(schema, target)
    if not (is_unsettled or images or any(node.optional for node in schema.walk())):
        return _Layout(schema, images, None)
    sample = take_sample(stream, whole, partial(add_forms, images) if images else None)
    # Decoding would silently take colour or depth from a later image that has more.
    are_photos = all(
        Form("JPEG") in forms and {form.kind for form in forms} == {"JPEG"}
        for forms in images.values()
    )
    if sample.limit and not (are_photos or stream.endless):
        return _layout(stream, True)
    settled = settle(schema, sample.profile, target) if is_unsettled else schema
    profile = sample.profile
    is_partial = sample.limit and (not schema.children or settled != _as_seen(settled, profile))
    return _Layout(_as_seen(settled, profile), images, profile.count if is_partial else None)


def _as_seen(node: Type, seen: Profile) -> Type:
    """A Parquet column may be null by its type, though none of its values is."""
    fields = {}
    for name, field in node.fields.items():
        own = seen.fields.get(name, EMPTY_PROFILE)
        is_missing = own.count - own.times("null") < seen.count - seen.times("null")
        fields[name] = replace(_as_seen(field, own), optional=field.optional and is_missing)
    return node.with_fields(fields) if fields else node
