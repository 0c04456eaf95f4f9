"""JSON Lines, indented values, and one whole array."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.codec import Codec
from dscli.batch.steps import ColumnStep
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
from dscli.formats.damage import OnDamage, salvaged
from dscli.formats.decoding import (
    ENCODING_ADVICE,
    TextOptions,
    as_utf8,
    encoding_of,
    marked_encoding,
)
from dscli.formats.pieces import Piece, guessed_pieces, line_start
from dscli.kernel import Converter, Fault, Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, UsageError
from dscli.schema.conversions import as_iso_text
from dscli.schema.types import Type
from dscli.storage.base import Output
from dscli.storage.compression import split_suffix
from dscli.storage.source import Source

JSON = Codec(
    "json",
    lambda wanted: kernel.pick_json(wanted) if wanted else kernel.parse_json(),
    sized_floats=False,
)
TEXT_ADVICE = (
    "--from text reads a record for each line, --from text:file one for each file, "
    "and --from csv a table"
)


class Jsonl(Format):
    name = "jsonl"
    suffixes = (".jsonl", ".ndjson", ".json")
    variants = ("array", "values")
    unit = "line"
    framing = 1
    read_options = TextOptions
    is_text = keeps_loose = salvageable = resumes = True
    opens_by_name = False

    def detect(self, head: bytes, named: bool) -> Evidence:
        text = head[:64].decode(marked_encoding(head), "ignore")
        if any(letter < " " and letter not in "\t\r\n" for letter in text[:12]):
            return Evidence.NONE
        start = text.lstrip(" \t\r\n")
        words = ("true", "false", "null", "NaN", "Infinity")
        if not start:  # a blank file is what its name says
            return Evidence.FAINT
        is_json = start[0] in '{["-0123456789' or start.startswith(words)
        return Evidence.LIKELY if is_json else Evidence.NONE

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        head = source.head(1)
        encoding = _unless_utf8(encoding_of(source, options.own and options.own.encoding))
        variant = options.variant
        in_array = variant == "array" if variant else _is_one_array(source, encoding)
        return FileHeader(JSON, Type("loose"), is_empty=not head, detail=(encoding, in_array))

    def read(self, context: ReadContext) -> Batches:
        source = context.source
        encoding, in_array = context.header.detail
        scanner = kernel.JsonScanner(context.number, source.settings.max_record_size, in_array)
        try:
            for chunk in _as_utf8(context.chunks(), encoding):
                yield from rows_before_error(scanner.feed, chunk)
            yield from rows_before_error(scanner.feed, b"", True)
        except DataError as error:
            error.file, error.place = source.name, f"line {scanner.line}"
            raise
        except Fault as fault:
            fault.message += ENCODING_ADVICE * scanner.is_misencoded
            name = split_suffix(source.name)[0].lower()
            openers = b"{" if scanner.line == 1 else b"{["  # a log's lines start with [ too
            if not name.endswith(self.suffixes) and source.head(1).lstrip()[:1] not in openers:
                fault.message += f"; {TEXT_ADVICE}"
            raise

    def seeker(self, context: ReadContext) -> Seeker | None:
        from dscli.formats.seeking import JsonValues, seeking

        encoding, in_array = context.header.detail
        return None if encoding else seeking(JsonValues, context, in_array)

    def pieces(self, context: ReadContext, count: int) -> Iterable[Piece]:
        is_lines = not any(context.header.detail)
        return guessed_pieces(context.source, count, line_start) if is_lines else ()

    def salvage(self, context: ReadContext, lost: OnDamage) -> Batches:
        if any(context.header.detail):  # only lines of UTF-8 can be found again
            return super().salvage(context, lost)
        limit = context.source.settings.max_record_size
        return salvaged(kernel.Salvager(context.number, limit, lines=True), context.chunks(), lost)

    def foreign_form(self, header: FileHeader) -> str | None:
        encoding, in_array = header.detail
        return "one JSON array" if in_array else encoding and f"in {encoding.upper()}"

    def locked_bytes(self, header: FileHeader) -> Converter:
        return kernel.end_line()

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding:
        if options.variant:
            raise UsageError(f"jsonl:{options.variant} is only for reading")
        if stream.codec == JSON:
            return Encoding(kernel.end_line(), _JsonSink)
        show = as_iso_text(stream.schema)
        convert = stream.codec.decoder().then(show).then(kernel.print_json_line())
        if show is not kernel.IDENTITY:
            return Encoding(convert, _JsonSink)
        return Encoding(ColumnStep(convert, lambda columns: columns.json_lines()), _JsonSink)


def _unless_utf8(encoding: str) -> str | None:
    return None if encoding.startswith("utf-8") else encoding


def _as_utf8(chunks: Iterable[bytes], encoding: str | None) -> Iterable[bytes]:
    """The scanner checks UTF-8 itself."""
    return as_utf8(chunks, encoding) if encoding else chunks


def is_json_text(chunks: Iterable[bytes], max_record_size: int = 2**31) -> bool:
    """Whether it starts with an object or a list. A column of numbers would be JSON too."""
    scanner, rest = kernel.JsonScanner(0, max_record_size, in_array=False), iter(chunks)

    def batches() -> Batches:
        head = next(rest, b"")
        for chunk in _as_utf8(chain([head], rest), _unless_utf8(marked_encoding(head))):
            yield from rows_before_error(scanner.feed, chunk)
        yield from rows_before_error(scanner.feed, b"", True)

    with suppress(Fault, DataError):
        for rows in batches():
            return rows[:1].joined()[0] in b"{["
    return False


def _is_named_json(name: str) -> bool:
    return split_suffix(name)[0].lower().endswith(".json")


def _is_one_array(source: Source, encoding: str | None) -> bool:
    """Whether the records are the items of one array: it spans lines, or fills a .json file."""
    named_json = _is_named_json(source.name)
    scanner = kernel.JsonScanner(0, source.settings.max_record_size, in_array=True)
    opening_line = 0
    with suppress(Fault, DataError):
        for chunk in _as_utf8(source.peek(), encoding):
            if not opening_line and (start := chunk.lstrip(b"\xef\xbb\xbf \t\r\n")):
                if not start.startswith(b"["):
                    return False
                scanner.feed(chunk[: -len(start)])
                opening_line, chunk = scanner.line, start
            scanner.feed(chunk)
            if opening_line and (scanner.array_end_line or scanner.line) > opening_line:
                return True
            if scanner.array_end_line and not named_json:
                return False
        scanner.feed(b"", last=True)
        return named_json or scanner.array_end_line > opening_line
    if scanner.array_end_line:
        return scanner.array_end_line > opening_line
    return bool(opening_line) and (named_json or scanner.line > opening_line)


class _JsonSink(PlainSink):
    """Refuses the one file that reads back as other records: a lone list in a .json file."""

    def __init__(self, output: Output, count: int | None) -> None:
        super().__init__(output, count)
        self._name: str = getattr(output, "name", "")
        self._count = 0
        self._starts_with_list = False

    def write(self, rows: Rows) -> None:
        if rows and not self._count:
            self._starts_with_list = rows[:1].joined()[0] == ord("[")
        self._count += len(rows)
        super().write(rows)

    def finish(self) -> None:
        if self._count == 1 and self._starts_with_list and _is_named_json(self._name):
            cause = "its one record is a list, whose items would read back as the records"
            raise UsageError(f"{cause}; name it .jsonl", file=self._name)
