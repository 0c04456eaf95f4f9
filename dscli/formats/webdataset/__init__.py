"""WebDataset: a tar in which adjacent members with one key are a record."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.steps import Step
from dscli.formats.base import (
    EncodeOptions,
    Encoding,
    Evidence,
    FileHeader,
    Format,
    OpenOptions,
    PlainSink,
    ReadContext,
    Seeker,
)
from dscli.formats.damage import Damage, OnDamage
from dscli.formats.webdataset.adjacency import refusing_apart
from dscli.formats.webdataset.members import (
    KEY,
    RAW_MEMBERS,
    member_encoder,
    members_codec,
    with_members,
    without_members,
)
from dscli.kernel import IDENTITY, Converter, Fault, Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.origins import error_at, file_of, place_of, translate_errors
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.schema.settling import FormatLimits
from dscli.schema.types import LOOSE_RECORD, Type
from dscli.storage.source import Source

_END_BLOCKS = bytes(1024)
_USUAL_END_BYTES = len(_END_BLOCKS) + 20 * 512


class WebDataset(Format):
    name, title = "webdataset", "WebDataset"
    suffixes = (".tar",)
    variants = ("raw",)
    unit = "byte"
    salvageable = keeps_sidecar = True

    def detect(self, head: bytes, named: bool) -> Evidence:
        return Evidence.SURE if kernel.starts_with_tar_header(head) else Evidence.NONE

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        stored = options.schema
        checksum = _first_checksum(source.peek(), source.settings) if stored else None
        if options.variant:
            return FileHeader(RAW_MEMBERS, LOOSE_RECORD, options.variant, first_checksum=checksum)
        with suppress(DataError):
            if source.head(len(_END_BLOCKS)).startswith(_END_BLOCKS) and not stored:
                return FileHeader(members_codec(None), LOOSE_RECORD, is_empty=True)
        return FileHeader(
            members_codec(stored),
            without_members(stored) if stored else LOOSE_RECORD,
            first_checksum=checksum,
            undecodable_advice="the tar itself is sound there",
        )

    def read(self, context: ReadContext) -> Batches:
        return refusing_apart(_read(_scanner(context), context), context)

    def seeker(self, context: ReadContext) -> Seeker | None:
        from dscli.formats.seeking import Delimited, seeking

        limit = context.source.settings.max_record_size
        return seeking(Delimited, context, self.read, partial(kernel.tar_records, max_record=limit))

    def salvage(self, context: ReadContext, lost: OnDamage) -> Batches:
        """A member may hold a tar of its own, so no header after damage can be trusted."""
        scanner = _scanner(context)

        def before_damage() -> Batches:
            try:
                with translate_errors():
                    yield from _read(scanner, context)
            except DataError as error:
                lost(Damage(error, scanner.origin[2], context.source.plain_size))

        return refusing_apart(before_damage(), context)

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding | None:
        if options.variant:
            raise UsageError(f"webdataset:{options.variant} is only for reading")
        if stream.codec.name != RAW_MEMBERS.name:
            return None
        stored = stream.codec.row_type
        return _encoding(IDENTITY, stored if isinstance(stored, Type) else None)

    def limits(self, variant: str) -> FormatLimits:
        return FormatLimits(self.title, empty_objects=True)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        stored = options.joins and options.joins.codec.row_type
        if not isinstance(stored, Type):
            stored = with_members(schema, stream.codec.wraps_scalars, bool(options.joins))
        return _encoding(stream.codec.decoder().then(member_encoder(stored)), stored)

    def first_checksum(self, encoded: Rows) -> int | None:
        return _first_checksum([bytes(encoded[:1].joined()), _END_BLOCKS])


def _scanner(context: ReadContext) -> kernel.TarScanner:
    return kernel.TarScanner(context.number, context.source.settings.max_record_size)


def _read(scanner: kernel.TarScanner, context: ReadContext) -> Batches:
    size = 0
    try:
        for chunk in context.chunks():
            size += len(chunk)
            yield from rows_before_error(scanner.feed, chunk)
    except DataError as error:
        error.place = place_of(scanner.origin)
        raise
    yield from rows_before_error(scanner.feed, b"", True)
    _, records, end = scanner.origin
    # tar pads to a multiple of its record size, which is 20 blocks or else mostly a power of two.
    if records and size - end > max(_USUAL_END_BYTES, len(_END_BLOCKS) + (size & -size)):
        cause = (
            f"it holds only zeros from byte {end} on, more than tar pads with, so it was probably "
            "never written to its end; repair keeps the records before"
        )
        raise error_at(DataError, scanner.origin, cause)
    if scanner.left_out:
        context.source.settings.warn(
            f"{file_of(context.number)}: left out {counted(scanner.left_out, 'member')}, such as "
            f"'{scanner.first_left_out}': a record is made of plain files named KEY.SUFFIX"
        )


def _first_checksum(chunks: Iterable[bytes], settings: Settings | None = None) -> int | None:
    """Of the first record's names and contents. Reading reports any damage."""
    scanner = kernel.TarScanner(0, settings.max_record_size if settings else 2**32)
    with suppress(Fault, DataError):
        for chunk in chunks:
            for rows in rows_before_error(scanner.feed, chunk):
                return kernel.masked_crc(rows[:1].to_list()[0])
    return None


def _encoding(to_members: Converter, stored: Type | None) -> Encoding:
    is_numbered = stored is not None and KEY not in stored.fields
    return Encoding(
        to_members,
        _TarSink,
        schema=stored,
        header_size=len(_END_BLOCKS),
        open_framer=partial(_framer, is_numbered),
    )


def _framer(is_numbered: bool, first: int) -> Step:
    return kernel.TarFramer(first if is_numbered else None).frame


class _TarSink(PlainSink):
    def finish(self) -> None:
        self._output.write(_END_BLOCKS)
