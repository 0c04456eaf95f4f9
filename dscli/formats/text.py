"""Plain text: a record for each line, or for each file."""

import os
from array import array
from collections.abc import Iterable
from contextlib import suppress

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES, Codec
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, Format, OpenOptions, ReadContext
from dscli.formats.decoding import TextOptions, as_utf8, encoding_of, placed
from dscli.formats.pieces import Piece, guessed_pieces, line_start
from dscli.kernel import Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.settings import Settings, format_size
from dscli.schema.conversions import as_iso_text
from dscli.schema.nodes import conformer
from dscli.schema.types import Type, struct
from dscli.storage.source import Source

_HEAD_BYTES = 1 << 16
_STRING = Type("string")
FILE_TYPE = struct({"path": _STRING, "text": _STRING})
_LINES = Codec(
    "text",
    lambda wanted: (
        kernel.decode_raw().then(conformer(_STRING, "adopt")).then(kernel.nest_under("text"))
    ),
    sized_floats=False,
)


class Text(Format):
    name, title = "text", "text"
    variants = ("file",)
    unit = "line"
    read_options = TextOptions
    is_text = keeps_loose = takes_any_text = grows = True

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        encoding = encoding_of(source, options.own.encoding)
        if options.variant:
            return FileHeader(VALUES, FILE_TYPE, options.variant, records=1, detail=encoding)
        return FileHeader(_LINES, struct({"text": _STRING}), detail=encoding)

    def read(self, context: ReadContext) -> Batches:
        return (_whole if context.header.variant else _lines)(context)

    def pieces(self, context: ReadContext, count: int) -> Iterable[Piece]:
        is_lines = not context.header.variant and context.header.detail.startswith("utf-8")
        return guessed_pieces(context.source, count, line_start) if is_lines else ()

    def foreign_form(self, header: FileHeader) -> str | None:
        return None if header.detail.startswith("utf-8") else f"in {header.detail.upper()}"

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding:
        if options.variant:
            raise UsageError(f"text:{options.variant} is only for reading")
        show = stream.codec.decoder().then(as_iso_text(stream.schema))
        return Encoding(show.then(kernel.print_text_line()))


def too_large(what: str, settings: Settings) -> DataError:
    limit = format_size(settings.max_record_size)
    return DataError(f"{what} is larger than {limit}; --max-record-size raises the limit")


def count_lines(text: bytes | bytearray) -> int:
    """The line ends in it: LF, CRLF or CR."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _cr_ends(source: Source, encoding: str) -> bool:
    """Whether a CR ends a line by itself, as most do at the file's start. Otherwise it is text."""
    head = b""
    with suppress(DataError):  # reading reports it
        for text in as_utf8(source.peek(), encoding):
            head += text
            if len(head) >= _HEAD_BYTES or (source.live and b"\n" in head):
                break
    *ended, rest = head[:_HEAD_BYTES].split(b"\n")
    return sum(line.rstrip(b"\r").count(b"\r") for line in ended) + rest.count(b"\r") > len(ended)


def _split(text: bytes, cr_ends: bool) -> list[bytes]:
    """Whole lines, without their ends."""
    if cr_ends or b"\r" not in text or text.count(b"\r") == text.count(b"\r\n"):
        return text.splitlines()
    return [line.rstrip(b"\r") for line in text.split(b"\n")[:-1]]


def _lines(context: ReadContext) -> Batches:
    settings, count, held, after_cr = context.source.settings, 0, bytearray(), False
    cr_ends = _cr_ends(context.source, context.header.detail)

    def rows_of(lines: list[bytes]) -> Rows:
        numbers = array("q", range(count + 1, count + 1 + len(lines)))
        return kernel.at_lines(kernel.rows_from_list(lines, context.number, count), numbers)

    try:
        for text in filter(None, as_utf8(context.chunks(), context.header.detail)):
            text, after_cr = text.removeprefix(b"\n" * after_cr), cr_ends and text.endswith(b"\r")
            end = max(text.rfind(b"\n"), text.rfind(b"\r") if cr_ends else -1) + 1
            lines = _split(bytes(held) + text[:end], cr_ends) if end else []
            if len(held) + end > settings.max_record_size:
                sizes = (len(line) > settings.max_record_size for line in lines)
                sound = next((at for at, over in enumerate(sizes) if over), -1)
                if sound >= 0 or not end:
                    if sound > 0:
                        yield rows_of(lines[:sound])
                        count += sound
                    raise too_large("the line", settings)
            if end:
                yield rows_of(lines)
                count += len(lines)
                held.clear()
            held += text[end:]
        if len(held) > settings.max_record_size:
            raise too_large("the line", settings)
    except DataError as error:
        raise placed(error, context.source.name, count + 1) from None
    if held:
        yield rows_of([bytes(held).rstrip(b"\r")])


def whole_text(chunks: Iterable[bytes], encoding: str, file: str, settings: Settings) -> bytes:
    """In UTF-8."""
    held = bytearray()
    try:
        for text in as_utf8(chunks, encoding):
            held += text
            if len(held) > settings.max_record_size:
                raise too_large("the file", settings)
    except DataError as error:
        raise placed(error, file, count_lines(held) + 1) from None
    return bytes(held)


def _whole(context: ReadContext) -> Batches:
    source = context.source
    text = whole_text(context.chunks(), context.header.detail, source.name, source.settings)
    path = os.fsencode(source.name).decode(errors="backslashreplace")
    origin = kernel.at_lines(kernel.rows_from_list([b""], context.number), array("q", [1]))
    yield conformer(FILE_TYPE)(kernel.from_python([{"path": path, "text": text.decode()}], origin))
