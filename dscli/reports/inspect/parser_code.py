"""Chooses the type for which `inspect --tf-spec` prints a parser."""

from dscli.formats.base import EncodeOptions
from dscli.formats.registry import format_of
from dscli.formats.tfrecord.records import TFRecord, stored_type
from dscli.reports.inspect.sampling import take_sample
from dscli.schema.settling import needs_profile, settle
from dscli.stream.stream import Stream


def parser_code(stream: Stream, whole: bool) -> str:
    """For a TFRecord as it is stored, and for anything else as it would be written."""
    from dscli.formats.tfrecord.tf_spec import tf_spec

    stored = [file for file in stream.files if isinstance(format_of(file), TFRecord)]
    tfrecord = TFRecord()
    is_stored = stream.codec.name in tfrecord.variants
    message = stream.codec.name if is_stored else "example"
    schema = stored_type(stream.codec) or stream.schema
    target = tfrecord.limits(message if is_stored else "")
    if needs_profile(schema, target):
        sample = take_sample(stream, whole)
        if sample.limit and not schema.children:
            read = sample.profile.count
            stream.settings.note(
                f"the layout is that of the first {read:,} records; --all reads every one"
            )
        schema = settle(schema, sample.profile, target)
    if not is_stored:  # this also refuses what a TFRecord cannot hold
        message = tfrecord.encoding(stream, schema, EncodeOptions()).variant
    compressions = {file.compression for file in stored}
    if len(compressions) > 1:
        stream.settings.warn("the files differ in compression, so load() reads only some of them")
    return tf_spec(schema, message, stored[0].compression if stored else None)
