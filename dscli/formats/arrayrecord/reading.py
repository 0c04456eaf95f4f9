"""Reads ArrayRecord files. One that is not plain and local is copied to --tmp for the library."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import pairwise, starmap
from typing import IO, Any

from dscli.batch.batches import Batches
from dscli.batch.spool import ByteSpool
from dscli.formats.arrayrecord.library import library, path_of
from dscli.formats.base import FileHeader, OpenOptions, ReadContext
from dscli.formats.pieces import Piece
from dscli.formats.tfrecord.records import payload_header
from dscli.kernel import Buffer, rows_from_list, unpack_rows
from dscli.runtime.errors import DataError
from dscli.runtime.origins import error_at
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url
from dscli.storage.copies import Copy
from dscli.storage.source import Source

# With the index "offloaded", the library parses all of it again for each record.
_OPTIONS = "readahead_buffer_size:0,max_parallelism:0"
_BUFFER_BYTES = 1 << 16
_SAMPLE_RECORDS = 16
_SAMPLE_BYTES = 1 << 14
_FIRST_MARGIN = 1 << 18
_STAY_OPEN = threading.BoundedSemaphore(min(32, max(1, os.sysconf("SC_OPEN_MAX") // 16)))
"""Further files hold no descriptor between batches, so that any number can be interleaved."""


def describe(source: Source, options: OpenOptions) -> FileHeader:
    library()
    try:
        count, payloads = _first_look(source)
    except DataError as error:
        error.file, error.place = source.name, error.place or "record 0"
        raise
    header = payload_header(payloads, options, "arrayrecord")
    return header._replace(records=count, is_empty=not count and not options.schema)


def _first_look(source: Source) -> tuple[int, list[bytes]]:
    """The number of records, and the first ones."""
    if is_local(source):
        return _sample(source.entry.path)
    if source.entry.seekable and (size := source.plain_size) and not source.live:
        # The first records and the index lie at the ends, and checksums tell if more is needed.
        margin = _FIRST_MARGIN
        with source.open() as remote:
            while 4 * margin < size:
                with _copy(source, ()) as copy, suppress(DataError):
                    for start in (0, size - margin):
                        remote.seek(start)
                        os.pwrite(copy.fileno(), remote.read(margin), start)
                    count, payloads = _sample(path_of(copy.fileno()))
                    if payloads:
                        return count, payloads
                margin *= 8
    with _copy(source, source.peek(1 << 20)) as copy:
        return _sample(path_of(copy.fileno()))


def _sample(path: str) -> tuple[int, list[bytes]]:
    """Damage to a record ends it; reading reports that, if the run gets so far."""
    payloads: list[bytes] = []
    with opened(path) as reader:
        count = reader.num_records()
        with suppress(RuntimeError):
            while len(payloads) < min(count, _SAMPLE_RECORDS):
                payloads.append(reader.read())
                if sum(map(len, payloads)) >= _SAMPLE_BYTES:
                    break
    return count, payloads


def read(context: ReadContext) -> Batches:
    if _STAY_OPEN.acquire(blocking=False):
        try:
            yield from _read(context, stays_open=True)
        finally:
            _STAY_OPEN.release()
    elif is_local(context.source):
        yield from _read(context, stays_open=False)
    else:
        yield from _set_aside(_read(context, stays_open=True), context.source.settings)


def pieces(context: ReadContext, count: int) -> Iterable[Piece]:
    """A piece of a remote file would need a copy of all of it."""
    records, size = context.header.records or 0, context.source.entry.size or 0
    cuts = sorted({records * number // count for number in range(count + 1)})
    spans = starmap(range, pairwise(cuts if is_local(context.source) else ()))
    return (Piece(span, size * len(span) // records, len(span)) for span in spans)


def _set_aside(batches: Batches, settings: Settings) -> Batches:
    """Reads them all at once, into a temporary file that other inputs share."""
    offsets, errors = [0], []

    def packed() -> Iterator[Buffer]:
        try:
            for rows in batches:
                yield (data := rows.packed())
                offsets.append(offsets[-1] + len(data))
        except DataError as error:
            errors.append(error)

    copy = Copy(packed(), settings)
    for start, stop in pairwise(offsets):
        yield unpack_rows(copy.read(start, stop - start))
    if errors:
        raise errors[0]


def _read(context: ReadContext, stays_open: bool) -> Batches:
    source, span = context.source, context.span or range(context.header.records or 0)
    count = span.stop
    with ExitStack() as stack:
        path = source.entry.path
        if not is_local(source):
            path = path_of(stack.enter_context(_copy(source, context.chunks())).fileno())
        kept = stack.enter_context(opened(path)) if stays_open else None
        done, wanted = span.start, 1
        while done < count:
            with ExitStack() as batch:
                reader = kept or batch.enter_context(opened(path))
                # A group is decoded whole, however few of its records are asked for.
                group = _group_size(reader)
                stop = min(count, done + -(-wanted // group) * group)
                payloads, error = read_range(reader, path, done, stop)
            limit = source.settings.max_record_size
            if max(map(len, payloads), default=0) > limit:
                at = next(at for at, payload in enumerate(payloads) if len(payload) > limit)
                error = past_limit(len(payloads[at]), limit)
                del payloads[at:]
            if rows := rows_from_list(payloads, context.number, done - span.start):
                yield rows
            done += len(rows)
            if error or done != stop:
                cause = error or "damaged: it holds fewer records than its index says"
                raise error_at(DataError, (context.number, done, 0), cause)
            if is_local(source):
                source.settings.reporter.advance((source.entry.size or 0) * len(rows) // count)
            wanted = max(1, min(8 * len(rows), len(rows) * context.chunk_size // rows.footprint))


def past_limit(size: int, limit: int) -> str:
    return (
        f"the record's length ({size} bytes) exceeds the limit of {limit} bytes (--max-record-size)"
    )


def read_range(reader: Any, path: str, start: int, stop: int) -> tuple[list[bytes], str]:
    """The sound records, and what is wrong with the next one."""
    with suppress(RuntimeError):
        return reader.read(start, stop), ""
    payloads: list[bytes] = []
    with opened(path) as again:
        try:
            again.seek(start)
            while start + len(payloads) < stop:
                payloads.append(again.read())
        except RuntimeError as error:
            return payloads, f"damaged ({error})"
    return payloads, ""


def _group_size(reader: Any) -> int:
    found = re.search(r"group_size:([1-9]\d*)", reader.writer_options_string() or "")
    return int(found[1]) if found else 1


def is_local(source: Source) -> bool:
    return not (source.live or source.compression or is_url(source.entry.path))


@contextmanager
def _copy(source: Source, chunks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    with closing(ByteSpool(source.settings)) as spool:
        for chunk in chunks:
            spool.append(chunk)
        yield spool.file


@contextmanager
def opened(path: str) -> Iterator[Any]:
    with open(path, "rb") as file:  # the library would report a missing file as it does damage
        reader = library().ArrayRecordReader(
            path_of(file.fileno()), _OPTIONS, file_reader_buffer_size=_BUFFER_BYTES
        )
        size = os.fstat(file.fileno()).st_size
    # A cut file opens without an error, and has no records.
    if not reader.ok():
        cause = "truncated or damaged: the index at the end of an ArrayRecord cannot be read"
        raise DataError(cause, place=f"byte {size}")
    try:
        yield reader
    finally:
        with suppress(RuntimeError):  # it repeats the error of a read
            reader.close()
