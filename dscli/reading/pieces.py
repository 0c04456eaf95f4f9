"""Reads a piece of a file, with the origins and errors that a read of the whole would give."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from dscli.batch.batches import MixedBatches, limited, skipping
from dscli.batch.columns import as_rows
from dscli.batch.pushdown import EVERYTHING, Pushdown
from dscli.formats.base import ReadContext
from dscli.formats.pieces import Piece
from dscli.kernel import Fault, shift_origins
from dscli.layouts.slices import FileSlice
from dscli.reading.guards import held_to_count, unchanged
from dscli.reading.opening import OpenFile
from dscli.runtime.errors import DataError, TypeConflictError

_DAMAGE = (DataError, TypeConflictError, Fault)


def pieces_of(file: OpenFile, wanted: FileSlice, count: int) -> list[Piece]:
    """About so many, and none if the slice is not a whole file that can be sought."""
    source = file.source
    is_whole = not wanted.skip and not wanted.ends_early
    if count < 2 or not (is_whole and source.plain_size and source.entry.seekable):
        return []
    try:
        return list(file.format.pieces(ReadContext(source, file.header, file.info.source), count))
    except _DAMAGE:  # reading reports it
        return []


def measured(file: OpenFile, piece: Piece) -> tuple[int, int] | None:
    """Its records and lines. None unless it is whole, sound records."""
    lines = bare_returns = 0

    class Counting(ReadContext):
        def chunks(self) -> Iterator[bytes]:
            nonlocal lines, bare_returns
            last = b""
            for chunk in super().chunks():
                lines += chunk.count(b"\n")
                if b"\r" in (joined := last + chunk):
                    bare_returns += chunk.count(b"\r") - joined.count(b"\r\n")
                last = chunk[-1:] * chunk.endswith(b"\r")
                yield chunk

    kind = Counting if file.format.unit == "line" else ReadContext
    context = kind(file.source, file.header, file.info.source, span=piece.span)
    try:
        records = sum(map(len, file.format.read(context)))
    except _DAMAGE:
        return None
    return None if bare_returns else (records, lines)  # formats count those in different ways


def placed(
    file: OpenFile, pieces: Sequence[Piece], measures: Sequence[tuple[int, int] | None]
) -> list[Piece]:
    """No pieces if anything is amiss, which a read of the whole file will then find in its place.

    The first piece starts at a record, and one that is whole records proves that the next does.
    """
    found, index, line = [], 0, 0
    for piece, measure in zip(pieces, measures, strict=True):
        if measure is None:
            return []
        position = line if file.format.unit == "line" else piece.position
        found.append(piece._replace(records=measure[0], first=index, position=position))
        index, line = index + measure[0], line + measure[1]
    declared = file.file.declared and file.file.declared.count
    return found if {declared, file.header.records} <= {None, index} else []


def read_piece(
    file: OpenFile,
    piece: Piece,
    chunk_size: int,
    whole: Callable[[], MixedBatches],
    pushdown: Pushdown = EVERYTHING,
) -> MixedBatches:
    before, format = (piece.first, piece.position), file.format
    context = ReadContext(file.source, file.header, file.info.source, chunk_size, span=piece.span)
    batches = format.read(context._replace(before=before, pushdown=file.allowed(pushdown)))
    if not format.takes_predicates:
        batches = held_to_count(batches, piece.records, file.source.name)
    done = 0
    with unchanged(file.file.entry), closing(batches):
        while True:
            try:
                batch = next(batches, None)
            except _DAMAGE:
                if not format.takes_predicates:  # only a read from the start can name its place
                    with closing(whole()) as again:
                        left = (piece.records or 0) - done
                        yield from limited(skipping(again, piece.first + done), left + 1)
                raise
            if batch is None:
                return
            done += len(batch)
            moved = batch if format.columnar else shift_origins(as_rows(batch), *before)
            yield from file.converted([moved])
