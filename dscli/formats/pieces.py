"""Where a large file may be cut, so that several tasks can read it."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from dscli.runtime.threads import ordered_map
from dscli.storage.base import PARALLEL_REQUESTS
from dscli.storage.source import Source

_SEARCH_BYTES = (1 << 14, 1 << 18, 1 << 22)
_LINE_END = rb"\n(?=[\x00-\x7f])"  # other bytes might pass for a byte order mark


class Piece(NamedTuple):
    """Part of a file, which its format reads as if it were a whole one."""

    span: range
    """Bytes, or the format's own units, such as row groups."""
    size: int
    records: int | None = None
    """None where the cuts are guesses, which only reading all the pieces can prove."""
    first: int = 0
    position: int = 0
    """The records, and the lines or bytes, that come before it."""


def line_start(data: bytes) -> int | None:
    return found.end() if (found := re.search(_LINE_END, data)) else None


def guessed_pieces(source: Source, count: int, find: Callable[[bytes], int | None]) -> list[Piece]:
    """`find` tells where in some bytes a record seems to start."""
    size = source.plain_size or 0

    def cut_after(offset: int) -> int:
        with source.open() as file:
            for length in _SEARCH_BYTES:
                file.seek(offset)
                if (found := find(file.read(length))) is not None:
                    return offset + found
        return size

    offsets = [size * number // count for number in range(1, count)]
    cuts = sorted({0, size, *ordered_map(cut_after, offsets, PARALLEL_REQUESTS, purpose="open")})
    return [
        Piece(range(start, stop), stop - start, position=start) for start, stop in pairwise(cuts)
    ]


def fixed_pieces(source: Source, count: int, start: int, records: int, width: int) -> list[Piece]:
    """Of rows of one width, if they fill the file from `start` on."""
    if not width or source.plain_size != start + records * width:
        return []
    cuts = sorted({records * number // count * width for number in range(count + 1)})
    return [
        Piece(range(start + at, start + stop), stop - at, (stop - at) // width, position=at)
        for at, stop in pairwise(cuts)
    ]


def grouped_pieces(source: Source, count: int, lengths: Sequence[int]) -> Iterable[Piece]:
    """Of whole groups of records, which have these `lengths`."""
    starts, total = [0, *accumulate(lengths)], sum(lengths) or 1
    for _, group in groupby(range(len(lengths)), lambda at: starts[at] * count // total):
        numbers = list(group)
        span = range(numbers[0], numbers[-1] + 1)
        records = starts[span.stop] - starts[span.start]
        yield Piece(span, (source.entry.size or 0) * records // total, records)
