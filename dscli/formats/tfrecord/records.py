"""TFRecord files of Examples, SequenceExamples or any other payload."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, rows_before_error
from dscli.batch.codec import Codec
from dscli.formats.base import (
    EncodeOptions,
    Encoding,
    Evidence,
    FileHeader,
    Format,
    OpenOptions,
    ReadContext,
    Seeker,
)
from dscli.formats.damage import OnDamage, salvaged
from dscli.formats.pieces import Piece, guessed_pieces
from dscli.formats.tfrecord.placement import example_node, require_distinct_keys
from dscli.kernel import IDENTITY, Converter, Fault, Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.origins import place_of
from dscli.runtime.settings import Settings
from dscli.runtime.text import first_field
from dscli.schema.conversions import from_nat
from dscli.schema.nodes import conformer, only_checks, plain_node
from dscli.schema.paths import choose, leaves
from dscli.schema.profile import Profile
from dscli.schema.settling import MESSAGE, FormatLimits, settle
from dscli.schema.types import COMPLEX, LOOSE_RECORD, Type
from dscli.storage.source import Source

LOOSE_EXAMPLE = Codec(
    "example", kernel.decode_loose_example, wraps_scalars=True, narrow_floats=True
)
SEQUENCE = replace(LOOSE_EXAMPLE, name="sequence", make_decoder=lambda _: kernel.decode_sequence())
RAW = Codec("raw", lambda wanted: kernel.decode_raw(), narrow_floats=True)
FRAME_BYTES = 16

_SEQUENCE_PARTS = ("context", "feature_lists")
_SEQUENCE_RECORD = LOOSE_RECORD.with_hints(**{MESSAGE: "sequence"})
_SEQUENCE_LIMITS = FormatLimits("a SequenceExample", narrow_floats=True, empty_objects=True)
_LIKELY_HEADER = rb"(?s)(?=....\0\0\0\0(?!\0\0\0\0))"
_SAMPLE_RECORDS = 16
_SAMPLE_BYTES = 1 << 14


class PayloadFormat(Format):
    """Its records are Examples, SequenceExamples or any other payload, and TFDS stores them."""

    variants = ("example", "sequence", "raw")
    keeps_sidecar = numbered_last = True
    tfds_name: str
    """Its `fileFormat` in a TFDS folder."""

    def from_frames(self, framed: Encoding, settings: Settings) -> Encoding:
        """Its own encoding, given one whose rows are a TFRecord's frames."""
        return framed

    def locked_bytes(self, header: FileHeader) -> Converter:
        return IDENTITY

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding | None:
        message = stream.codec.name
        if message in self.variants and options.variant in ("", message):
            schema = (stored_type(stream.codec) or stream.schema) if message == "example" else None
            return _framed(IDENTITY, message, schema)
        if options.variant == "raw":
            return _framed(stream.codec.decoder().then(kernel.encode_raw()), "raw")
        return None

    def limits(self, variant: str) -> FormatLimits:
        if variant == "sequence":
            return _SEQUENCE_LIMITS
        example = FormatLimits("an Example", missing="outside lists", narrow_floats=True)
        return example if variant else replace(example, prefer=_as_sequence)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        decode, conform = stream.codec.decoder(), conformer(schema, json_as_text=True)
        notes = raw_float_notes(schema, "encoding")
        if "sequence" in (options.variant, schema.hint(MESSAGE)):
            if not (misfit := _sequence_misfit(schema)):
                encode = kernel.encode_sequence(plain_node(schema))
                return _framed(decode.then(conform).then(encode), "sequence")
            if options.variant:
                raise misfit
            notes += (f"the records are written as Examples, no longer sequences: {misfit}",)
            schema = schema.with_hints(**{MESSAGE: None})
        node = example_node(schema)
        require_distinct_keys(node)
        encode = conform.then(kernel.encode_example(node))
        if only_checks(schema):
            encode = kernel.encode_flat_example(node, encode)
        return _framed(decode.then(encode), "example", schema)._replace(notes=notes)

    def first_checksum(self, encoded: Rows) -> int:
        return int.from_bytes(encoded[:1].joined()[-4:], "little")


class TFRecord(PayloadFormat):
    name = tfds_name = "tfrecord"
    title = "TFRecord"
    suffixes = (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record")
    unit = "byte"
    framing = FRAME_BYTES
    seekable = salvageable = resumes = checksummed = True
    opens_by_name = False

    def detect(self, head: bytes, named: bool) -> Evidence:
        if kernel.starts_with_frame(head):
            return Evidence.SURE
        # A first length, whose checksum is wrong or cut off.
        return Evidence.FAINT if head[4:8] == bytes(4) else Evidence.NONE

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        payloads = list(_first_payloads(source))
        if options.past_damage and not (payloads or options.variant or options.schema):
            options = options._replace(variant=_message_of(_first_salvaged(source)))
        header = payload_header(payloads, options, self.name)
        return header._replace(is_empty=header.is_empty and not source.head(1))

    def read(self, context: ReadContext) -> Batches:
        source = context.source
        limit = source.settings.max_record_size
        scanner = kernel.FrameScanner(context.number, limit, source.plain_size)
        try:
            for chunk in context.chunks():
                yield from rows_before_error(scanner.feed, chunk)
        except DataError as error:
            error.place = place_of(scanner.origin)
            raise
        yield from rows_before_error(scanner.feed, b"", True)

    def seeker(self, context: ReadContext) -> Seeker | None:
        from dscli.formats.seeking import Delimited, seeking

        return seeking(Delimited, context, self.read, kernel.unframe_records)

    def pieces(self, context: ReadContext, count: int) -> Iterable[Piece]:
        return guessed_pieces(context.source, count, _frame_start)

    def salvage(self, context: ReadContext, lost: OnDamage) -> Batches:
        limit = context.source.settings.max_record_size
        return salvaged(kernel.Salvager(context.number, limit, lines=False), context.chunks(), lost)


def _frame_start(data: bytes) -> int | None:
    starts = (found.start() for found in re.finditer(_LIKELY_HEADER, data))
    return next((at for at in starts if kernel.starts_with_frame(data[at : at + 12])), None)


def payload_header(first: list[bytes], options: OpenOptions, format_name: str) -> FileHeader:
    """What a file's `first` payloads tell."""
    message = options.variant or ("example" if options.schema else _message_of(first))
    if message == "example":
        schema = options.schema or LOOSE_RECORD
        codec = example_codec(schema)
    elif message == "raw":
        codec, schema = RAW, Type("bytes")
    else:
        codec, schema = SEQUENCE, _SEQUENCE_RECORD
    keep_raw = f"its checksums hold, so --from {format_name}:raw would keep it"
    return FileHeader(
        codec,
        schema,
        "" if message == "example" else message,
        is_empty=not first and not options.schema,
        first_checksum=kernel.masked_crc(first[0]) if first else None,
        undecodable_advice="" if message == "raw" else keep_raw,
    )


def example_codec(schema: Type) -> Codec:
    if schema.is_loose:
        return LOOSE_EXAMPLE
    return replace(LOOSE_EXAMPLE, make_decoder=partial(_decoder, schema), row_type=schema)


def stored_type(codec: Codec) -> Type | None:
    """The type by which rows are laid out, if they are Examples that have one."""
    stored = codec.row_type
    return stored if codec.name == "example" and isinstance(stored, Type) else None


def _decoder(schema: Type, wanted: Sequence[str]) -> Converter:
    part = choose(schema, wanted) if wanted and not schema.is_bare else schema
    is_partial = part != schema and not part.open
    decode = kernel.decode_example(example_node(part if is_partial else schema), is_partial)
    return decode.then(from_nat(schema))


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


def _first_salvaged(source: Source) -> list[bytes]:
    salvager = kernel.Salvager(0, source.settings.max_record_size, lines=False)
    with closing(salvaged(salvager, source.peek(_SAMPLE_BYTES), lambda damage: None)) as batches:
        return next(batches, PAUSE)[:_SAMPLE_RECORDS].to_list()


def _message_of(payloads: list[bytes]) -> str:
    kinds = [kind for kind in map(kernel.classify_payload, payloads) if kind != "empty"]
    if "unprintable" in kinds or kinds[:1] == ["other"]:
        return "raw"
    return "sequence" if "sequence" in kinds else "example"


def _framed(payload: Converter, message: str, schema: Type | None = None) -> Encoding:
    return Encoding(payload.then(kernel.frame_record()), variant=message, schema=schema)


def raw_float_notes(schema: Type, unless_hinted: str) -> tuple[str, ...]:
    paths: dict[str, list[str]] = {}
    for path, leaf in leaves(schema):
        if leaf.element.kind in ("float64", *COMPLEX) and not leaf.element.hint(unless_hinted):
            paths.setdefault(leaf.element.kind, []).append(path)
    return tuple(
        f"{first_field(named)} is {dtype}, which a float list would round, so it is stored "
        "exactly, as raw bytes; --float32 rounds it instead"
        if dtype == "float64"
        else f"{first_field(named)} is {dtype}, so it is stored as raw bytes"
        for dtype, named in paths.items()
    )


def _as_sequence(declared: Type, profile: Profile) -> Type | None:
    settled = settle(declared, profile, _SEQUENCE_LIMITS)
    return None if _sequence_misfit(settled) else settled.with_hints(**{MESSAGE: "sequence"})


def _sequence_misfit(schema: Type) -> TypeConflictError | None:
    parts = schema.fields
    is_part = (name in _SEQUENCE_PARTS and part.kind == "struct" for name, part in parts.items())
    if schema.is_bare or not all(is_part):
        return TypeConflictError('a SequenceExample is {"context":{...},"feature_lists":{...}}')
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
            return TypeConflictError(cause, field=f"{part}/{name}")
    return None
