"""JSON Lines, indented values, and one whole array."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from dscli import kernel
from dscli.formats.base import Encoding, FileHeader, OpenOptions, PlainSink, ReadContext
from dscli.kernel import Fault, Rows
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.settings import Settings
from dscli.schema.types import Type
from dscli.storage.compression import split_suffix
from dscli.storage.source import Source
from dscli.storage.store import Output
from dscli.stream.codec import Codec
from dscli.stream.stream import Batches, Stream, rows_before_error

JSON = Codec("json", lambda wanted: kernel.parse_json())

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def text_encoding(head: bytes) -> str | None:
    """None for UTF-8. JSON starts with ASCII, so zero bytes give the others away without a mark."""
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    zeros = tuple(not byte for byte in head[:4])
    unmarked = {(False, True, False, True): "utf-16-le", (True, False, True, False): "utf-16-be"}
    return marked or (unmarked.get(zeros) if len(zeros) == 4 else None)


def _as_utf8(chunks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    if encoding is None:
        yield from chunks
        return
    # Lone surrogates pass through, so that the scanner reports their line.
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode("utf-8", "surrogatepass")
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise DataError(
            f"not valid {encoding.upper()}: {getattr(error, 'reason', error)}"
        ) from None


def describe(source: Source, hints: OpenOptions) -> FileHeader:
    head = source.head(1)
    encoding = text_encoding(head if head.endswith(b"\n") else source.head(4))
    in_array = hints.variant == "array" or (not hints.variant and _is_one_array(source, encoding))
    return FileHeader(JSON, Type("loose"), is_empty=not head, detail=(encoding, in_array))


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


def read(reading: ReadContext) -> Batches:
    source = reading.source
    encoding, in_array = reading.content.detail
    scanner = kernel.JsonScanner(reading.number, source.settings.max_record_size, in_array)
    try:
        for chunk in _as_utf8(source.chunks(reading.chunk_size, keep=reading.keep), encoding):
            yield from rows_before_error(scanner.feed, chunk)
    except DataError as error:
        error.file, error.place = source.name, f"line {scanner.line}"
        raise
    yield from rows_before_error(scanner.feed, b"", True)


def unsettled_encoding(stream: Stream, variant: str, piped: bool) -> Encoding:
    if variant:
        raise UsageError(f"jsonl:{variant} is only for reading")
    sink = partial(_JsonSink, stream.settings)
    if stream.codec == JSON:
        return Encoding(stream.schema, kernel.end_line(), sink)
    return Encoding(stream.schema, stream.codec.decoder().then(kernel.print_json_line()), sink)


class _JsonSink(PlainSink):
    """Warns of the one file that reads back as other records: a lone list in a .json file."""

    def __init__(self, settings: Settings, output: Output, count: int | None) -> None:
        super().__init__(output, count)
        self._settings = settings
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
            self._settings.warn(
                f"{self._name} holds one list, so its items will read back as the records; "
                "name it .jsonl, or read it with --from jsonl:values"
            )
