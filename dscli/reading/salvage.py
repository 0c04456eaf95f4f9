"""Reads a file's sound records, going on after damage wherever the format allows it."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from dscli import kernel
from dscli.formats.base import OpenOptions, ReadContext
from dscli.kernel import Converter, Fault, Rows
from dscli.reading.files import OpenFile
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.origins import Origin, error_at, explain, translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.storage.compression import CompressionError
from dscli.stream.stream import PAUSE, Batches

_SAMPLE_RECORDS = 16
_SAMPLE_BYTES = 1 << 14


class Damage(NamedTuple):
    """Bytes that hold no sound record. Offsets count decompressed bytes."""

    error: DscliError
    start: int | None = None
    stop: int | None = None
    """None if nothing after `start` could be read."""


OnDamage = Callable[[Damage], None]


class _SoundChunks:
    """Chunks that end quietly where their compression is damaged."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.size = 0
        self.error: CompressionError | None = None

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._chunks:
                self.size += len(chunk)
                yield chunk
        except CompressionError as error:
            self.error = error


def salvage(file: OpenFile, lost: OnDamage, *, keep: bool = False) -> Batches:
    """With `keep`, a pipe can be read again."""
    kind = file.info.format.partition(":")[0]
    if kind == "tfrecord" or (kind == "jsonl" and not any(file.content.detail)):
        return _scanned(file, file.source.chunks(keep=keep), lost)
    return _array_rows(file, lost, keep) if kind == "npy" else _until_damage(file, lost, keep)


def _scanned(file: OpenFile, stored: Iterator[bytes], lost: OnDamage) -> Batches:
    limit, lines = file.source.settings.max_record_size, file.info.format == "jsonl"
    salvager = kernel.Salvager(file.info.source, limit, lines=lines)
    chunks = _SoundChunks(stored)

    def feed(chunk: bytes, last: bool = False) -> Batches:
        rows, gaps = salvager.feed(chunk, last, cut=chunks.error is not None)
        for origin, start, stop, cause in gaps:
            lost(Damage(error_at(DataError, origin, cause), start, stop))
        if rows:
            yield rows

    for chunk in chunks:
        yield from feed(chunk)
    yield from feed(b"", last=True)
    if chunks.error:
        lost(Damage(error_at(DataError, salvager.origin, chunks.error.cause), chunks.size))


def _array_rows(file: OpenFile, lost: OnDamage, keep: bool) -> Batches:
    from dscli.formats.numpy.npy import read_rows, rows_per_batch
    from dscli.storage.source import ChunkFile

    header, chunks = file.content.detail, _SoundChunks(file.source.chunks(keep=keep))
    data = ChunkFile(chunks)
    start = len(data.read_view(header.size))
    step = rows_per_batch(header.row_size, BATCH_BYTES)
    try:
        for rows in read_rows(data, header, file.info.source, step, file.source.settings):
            start += rows.nbytes
            yield rows
    except DataError as error:
        while data.read_view(BATCH_BYTES):
            pass
        lost(Damage(error, start, chunks.size))
    if chunks.error:
        lost(Damage(chunks.error, chunks.size))


def _until_damage(file: OpenFile, lost: OnDamage, keep: bool) -> Batches:
    reading = ReadContext(file.source, file.content, file.info.source, BATCH_BYTES, keep)
    try:
        with translate_errors(), closing(file.format.read(reading)) as batches:
            yield from batches
    except DataError as error:
        error.file = error.file or file.info.path
        lost(Damage(error))


def with_message_found(file: OpenFile) -> OpenFile:
    """A TFRecord's first records decide its message. If they are damaged, the next ones do."""
    from dscli.formats.tfrecord.records import message_of

    if file.info.format != "tfrecord" or file.declared or file.content.first_checksum is not None:
        return file
    with closing(_scanned(file, file.source.peek(_SAMPLE_BYTES), lambda damage: None)) as batches:
        message = message_of(next(batches, PAUSE)[:_SAMPLE_RECORDS].to_list())
    if message == "example":
        return file
    content = file.format.describe(file.source, OpenOptions(message))
    return replace(file, content=content, info=file.info._replace(format=f"tfrecord:{message}"))


class Reject(NamedTuple):
    """A record that does not convert."""

    code: int
    message: str
    field: str
    origin: Origin
    size: int

    def error(self) -> DscliError:
        return explain(Fault(self.code, self.message, self.field, self.origin, PAUSE))


def sift(rows: Rows, convert: Converter, *, keep_rows: bool = False) -> tuple[Rows, list[Reject]]:
    """The rows that convert (as they were, with `keep_rows`), and those that do not."""
    sound, rejects = kernel.sift(rows, convert, keep_rows)
    return sound, list(map(Reject._make, rejects))
