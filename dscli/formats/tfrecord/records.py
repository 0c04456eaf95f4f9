"""TFRecord files of Examples, SequenceExamples or any other payload."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from dscli import kernel
from dscli.formats.base import Encoding, FileHeader, OpenOptions, PlainSink, ReadContext
from dscli.kernel import Converter, Fault
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.origins import place_of
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.paths import choose, leaves
from dscli.schema.settling import FormatLimits
from dscli.schema.types import COMPLEX, LOOSE_RECORD, Type
from dscli.storage.source import Source
from dscli.stream.codec import Codec
from dscli.stream.stream import Batches, Stream, rows_before_error

LOOSE_EXAMPLE = Codec("example", kernel.decode_loose_example)
SEQUENCE = Codec("sequence", lambda wanted: kernel.decode_sequence())
RAW = Codec("raw", lambda wanted: kernel.decode_raw())

_SEQUENCE_PARTS = ("context", "feature_lists")
_SAMPLE_RECORDS = 16
_SAMPLE_BYTES = 1 << 14


def example_codec(schema: Type) -> Codec:
    return LOOSE_EXAMPLE if schema.is_loose else Codec("example", partial(_decoder, schema), schema)


def _decoder(schema: Type, wanted: Sequence[str]) -> Converter:
    from dscli.formats.tfrecord.example_layout import example_node

    part = choose(schema, wanted) if wanted and not schema.is_bare else schema
    is_partial = part != schema and not part.open
    return kernel.decode_example(example_node(part if is_partial else schema), is_partial)


def describe(source: Source, hints: OpenOptions) -> FileHeader:
    payloads = list(_first_payloads(source))
    message = hints.variant or ("example" if hints.schema else message_of(payloads))
    if message == "example":
        schema = hints.schema or LOOSE_RECORD
        codec = example_codec(schema)
    else:
        codec, schema = (RAW, Type("bytes")) if message == "raw" else (SEQUENCE, LOOSE_RECORD)
    return FileHeader(
        codec,
        schema,
        "" if message == "example" else message,
        is_empty=not payloads and not hints.schema and not source.head(1),
        first_checksum=kernel.masked_crc(payloads[0]) if payloads else None,
    )


def _first_payloads(source: Source) -> Iterator[bytes]:
    """Damage ends the sample; reading reports it, if the run gets that far."""
    scanner = kernel.FrameScanner(0, source.settings.max_record_size, source.plain_size)
    count = size = 0
    with suppress(Fault, DataError):
        for chunk in source.peek(_SAMPLE_BYTES):
            for rows in rows_before_error(scanner.feed, chunk):
                sample = rows[: _SAMPLE_RECORDS - count]
                yield from sample.to_list()
                count, size = count + len(sample), size + sample.nbytes
            if count == _SAMPLE_RECORDS or size >= (1 if source.live else _SAMPLE_BYTES):
                return


def message_of(payloads: list[bytes]) -> str:
    kinds = [kind for kind in map(kernel.classify_payload, payloads) if kind != "empty"]
    if "unprintable" in kinds or kinds[:1] == ["other"]:
        return "raw"
    return "sequence" if "sequence" in kinds else "example"


def read(reading: ReadContext) -> Batches:
    source = reading.source
    scanner = kernel.FrameScanner(
        reading.number, source.settings.max_record_size, source.plain_size
    )
    try:
        for chunk in source.chunks(reading.chunk_size, keep=reading.keep):
            yield from rows_before_error(scanner.feed, chunk)
    except DataError as error:
        error.place = place_of(scanner.origin)
        raise
    yield from rows_before_error(scanner.feed, b"", True)


def _framed(
    schema: Type, payload: Converter | None, message: str, notes: tuple[str, ...] = ()
) -> Encoding:
    convert = payload.then(kernel.frame_record()) if payload else kernel.frame_record()
    return Encoding(schema, convert, PlainSink, message, notes=notes)


def unsettled_encoding(stream: Stream, variant: str, piped: bool) -> Encoding | None:
    name = stream.codec.name
    if name in ("example", "sequence", "raw") and variant in ("", name):
        layout = stream.codec.layout
        return _framed(layout if isinstance(layout, Type) else stream.schema, None, name)
    if variant == "raw":
        return _framed(Type("bytes"), stream.codec.decoder().then(kernel.encode_raw()), "raw")
    return None


def target(variant: str) -> FormatLimits:
    if variant == "sequence":
        return FormatLimits("a SequenceExample", narrow_floats=True, empty_objects=True)
    return FormatLimits("an Example", missing="outside lists", narrow_floats=True)


def encoding(stream: Stream, schema: Type, variant: str) -> Encoding:
    from dscli.formats.tfrecord.example_layout import example_node, require_distinct_keys

    conformed = stream.codec.decoder().then(conformer(schema, json_as_text=True))
    if variant == "sequence":
        _require_sequence(schema)
        encode = kernel.encode_sequence(plain_node(schema))
        return _framed(LOOSE_RECORD, conformed.then(encode), "sequence")
    node = example_node(schema)
    require_distinct_keys(node)
    notes = tuple(
        f"field '{path}' is {leaf.element.kind}, which a float list would round, so it is stored "
        "exactly, as raw bytes; --float32 rounds it instead"
        for path, leaf in leaves(schema)
        if leaf.element.kind in ("float64", *COMPLEX) and not leaf.element.hint("encoding")
    )
    return _framed(schema, conformed.then(kernel.encode_example(node)), "example", notes)


def _require_sequence(schema: Type) -> None:
    parts = schema.fields
    is_part = (name in _SEQUENCE_PARTS and part.kind == "struct" for name, part in parts.items())
    if schema.is_bare or not all(is_part):
        raise TypeConflictError('a SequenceExample is {"context":{...},"feature_lists":{...}}')
    for depth, part in enumerate(_SEQUENCE_PARTS):
        for name, field in parts.get(part, LOOSE_RECORD).children:
            dtype = field.element.kind
            if dtype == "float64":
                cause = "a SequenceExample would round this float64; --float32 allows that"
            elif dtype in ("struct", "json", "uint64", "bool", "float128", *COMPLEX):
                cause = f"a SequenceExample cannot hold {field} unchanged; convert it with --cast"
            elif len(field.shape) not in (depth, depth + 1):
                cause = f"a SequenceExample's {part} cannot hold the shape {list(field.shape)}"
            else:
                continue
            raise TypeConflictError(cause, field=f"{part}/{name}")
