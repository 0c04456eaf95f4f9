"""Cuts the input of a kept result into units, each with a digest of all that it holds."""

import hashlib
import os
import zlib
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import isqrt
from typing import Any, NamedTuple, cast

from dscli.batch.batches import Batches, MixedBatches
from dscli.batch.spool import RowSpool
from dscli.execution.checkpoint.folder import Folder
from dscli.formats.base import ReadContext
from dscli.formats.pieces import Piece
from dscli.kernel import Rows, with_sources
from dscli.layouts.slices import FileSlice
from dscli.nodes.positions import Runs
from dscli.nodes.scan import FileRange, Scan
from dscli.nodes.stream import Stream, Task
from dscli.plan.digests import digest
from dscli.reading.fetch import Fetcher
from dscli.reading.opening import OpenFile
from dscli.reading.pieces import measured, pieces_of, placed
from dscli.runtime.origins import file_of
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry

_FIRST_BYTES, _MOST_BYTES = 1 << 20, 32 << 20
_PIECE_BYTES = 2 << 20
_COUNT_BYTES = 8  # that lead packed rows


class Unit(NamedTuple):
    digest: str
    feeds: Sequence[Callable[[], MixedBatches]]
    """The records of each input."""
    file: str | None = None
    size: int = 0
    """Of what it reads from that file."""


Units = Generator[Unit, None, None]


def piece_count(size: int) -> int:
    """It depends on the file alone, so that other files and machines move no cut."""
    return isqrt(size // _PIECE_BYTES)


def is_told_by_files(scan: Scan) -> bool:
    """Whether its files come one after another, and each has a version that tells its records."""
    if not (isinstance(reader := scan.reader, Fetcher) and scan.meter.identity):
        return False
    return min(scan.cycle, scan.slices) <= 1 and all(
        file.file.entry.kind == "file" and file.file.entry.version and not file.format.is_surveyed
        for file, _ in reader.in_order(0)
    )


def of_files(files: Stream, task: Task, part: FileRange | None, folder: Folder) -> Units:
    """No file is read to find its digest. A cluster has cut large ones already."""
    scan: Any = files.node
    slices = list(enumerate(scan.reader.in_order(task.epoch)))
    if not part:
        files.settings.reporter.expect(sum(file.info.size or 0 for _, (file, _) in slices))
    for at, (file, wanted) in slices[part.start : part.stop] if part else slices:
        identity = _identity_of(file, wanted)
        pieces = [part.piece] if part else _pieces(file, wanted, identity, folder)
        for piece in pieces or [None]:
            size = piece.size if piece else file.info.size or 0
            read = partial(scan.reader, Task(task.epoch), FileRange(at, at + 1, size, piece))
            span = piece and [piece.span.start, piece.span.stop]
            yield Unit(digest([identity, span]), [read], file.info.path, size)


def _identity_of(file: OpenFile, wanted: FileSlice) -> str:
    header, context = file.header, ReadContext(file.source, file.header, file.info.source)
    entries = [file.file.entry, *file.format.other_files(context)]
    declared = file.file.declared and file.file.declared.count
    read = [file.info[:3], file.file.name, file.file.member, wanted.skip, wanted.take, declared]
    types = header.schema, header.codec.name, header.codec.row_type, file.content.schema
    return digest([read, repr(types), list(map(_version_of, entries))])


def _version_of(entry: Entry) -> list[Any]:
    if is_url(entry.path):
        return [entry.path, entry.size, repr(entry.version)]
    # A program can set the time of modification back, but not the time of change.
    status, (*_, modified) = os.stat(entry.path), cast(tuple[int, ...], entry.version)
    return [os.path.realpath(entry.path), entry.size, modified, status.st_ctime_ns]


def _pieces(file: OpenFile, wanted: FileSlice, identity: str, folder: Folder) -> list[Piece]:
    """Where cuts are guesses, a pass proves them, and that is kept too."""
    if len(pieces := pieces_of(file, wanted, piece_count(file.info.size or 0))) < 2:
        return []
    if pieces[0].records is not None:
        return placed(file, pieces, [(each.records or 0, 0) for each in pieces])

    def measure() -> list[Any]:
        threads = file.source.settings.threads
        return list(ordered_map(partial(measured, file), pieces, threads, purpose="scan"))

    spans = [each.span.stop for each in pieces]
    return placed(file, pieces, folder.remembered(f"cuts-{digest([identity, spans])}", measure))


class _Content:
    """The same however the rows are divided into batches, and in every process."""

    def __init__(self) -> None:
        self._origins, self._bytes = hashlib.sha256(), hashlib.sha256()
        self._files: set[str] = set()

    def add(self, rows: Rows) -> None:
        names = {source: file_of(source) for source in rows.count_by_source()}
        self._files.update(names.values())
        numbers = {source: zlib.crc32(os.fsencode(name)) for source, name in names.items()}
        packed = with_sources(rows, numbers).packed()[_COUNT_BYTES:]
        self._origins.update(packed[: rows.footprint - rows.nbytes])
        self._bytes.update(packed[rows.footprint - rows.nbytes : rows.footprint])

    def digest(self) -> str:
        return digest([self._origins.hexdigest(), self._bytes.hexdigest(), sorted(self._files)])


def of_content(stream: Stream, task: Task) -> Units:
    """Runs of records that end with their file, so that another file moves few cuts."""
    with stream.open(task) as batches:
        for run in _runs(batches, stream.node.size if isinstance(stream.node, Runs) else 1):
            content = _Content()
            for rows in run:
                content.add(rows)
            yield Unit(content.digest(), [partial(_batches_of, run)])


def _batches_of(run: Iterable[Rows]) -> Batches:
    yield from run


def _runs(batches: Batches, multiple: int) -> Iterator[list[Rows]]:
    """They start small, so that a look at the first records costs little."""
    held: list[Rows] = []
    size, limit = 0, _FIRST_BYTES
    seen: set[int] = set()
    is_mixed = False
    try:
        for rows in batches:
            if held and not rows:  # an endless stream may have nothing more to give
                ready, held, size = held, [], 0
                yield ready
            while rows:
                source = rows.origin(0)[0]
                is_new = not is_mixed and source not in seen
                if held and (is_new or size >= limit):
                    is_mixed |= len(seen & {each for r in held for each in r.count_by_source()}) > 1
                    ready, held, size = held, [], 0
                    limit = _FIRST_BYTES if is_new else min(_MOST_BYTES, 4 * limit)
                    yield ready
                seen.add(source)
                header = (rows.footprint - rows.nbytes) // len(rows)
                own = rows[: rows.count_within(limit - size - 1, header) + 1]
                own = own if is_mixed else own[: _count_among(own, seen)]
                own = rows[: min(len(rows), len(own) + -len(own) % multiple)]
                held.append(own.copy())
                size, rows = size + own.footprint, rows[len(own) :]
    except Exception:  # the sound records come first
        yield from [held] if held else ()
        raise
    yield from [held] if held else ()


def _count_among(rows: Rows, sources: set[int]) -> int:
    """How many leading rows are of these sources."""

    def has_others(last: int) -> bool:
        return not sources.issuperset(rows[: last + 1].count_by_source())

    return bisect_left(range(len(rows)), True, key=has_others)


def of_whole(streams: Sequence[Stream], task: Task) -> Units:
    """One, for an operation that needs all records. They wait in --tmp while they are hashed."""
    with ExitStack() as stack:
        spools = [stack.enter_context(closing(RowSpool(each.settings))) for each in streams]
        digests = []
        for stream, spool in zip(streams, spools, strict=True):
            content = _Content()
            for rows in filter(None, stream.batches(task)):
                content.add(rows)
                spool.append(rows)
            digests.append(content.digest())
        yield Unit(digest(digests), [spool.read for spool in spools])
