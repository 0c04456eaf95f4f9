"""Cuts CSV text into blocks of whole rows, and those into columns of text."""

import codecs
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dscli import kernel
from dscli.formats.csv.dialect import Dialect
from dscli.formats.decoding import placed
from dscli.formats.text import count_lines, too_large
from dscli.runtime.errors import DataError
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.text import counted, shortened
from dscli.storage.source import Source

_ADVICE = "; --quote none reads quotes as text"
_NOTHING = b" \t\r\n,;|"
Positions = NDArray[np.int64]


class RowError(DataError):
    """A row that does not fit the dialect."""

    line = 0

    @classmethod
    def at(cls, line: int, cause: str) -> "RowError":
        error = cls(cause, place=f"line {line}")
        error.line = line
        return error


class Block(NamedTuple):
    data: NDArray[np.uint8]
    bounds: Positions
    """Where each row starts, and where the last one ends."""
    lines: Positions
    """The line on which each row starts."""

    def head(self, count: int) -> "Block":
        return Block(self.data[: self.bounds[count]], self.bounds[: count + 1], self.lines[:count])

    def row(self, at: int) -> "Block":
        start, stop = self.bounds[at : at + 2]
        return Block(self.data[start:stop], np.array([0, stop - start]), self.lines[at : at + 1])

    def where(self, kept: NDArray[np.bool_]) -> "Block":
        sizes = np.diff(self.bounds)
        bounds = np.append(0, np.cumsum(sizes[kept]))
        return Block(self.data[np.repeat(kept, sizes)], bounds, self.lines[kept])


class Records(NamedTuple):
    """A block without the rows that are no records."""

    block: Block
    blank: Positions
    """The lines of those that hold nothing."""
    empty: Positions
    """Those of them that have a cell for each column, and so could be records of nulls."""


def block_bytes(dialect: Dialect) -> int:
    """The least for a wide table, so that the work on each column is shared by many cells."""
    size = 256 * len(dialect.names)
    return min(size, 16 * BATCH_BYTES) if size > BATCH_BYTES else 0


def without_footer(texts: Iterable[bytes], count: int | None) -> Iterator[bytes]:
    """All but the last `count` lines that are not blank."""
    held = b""
    for text in texts:
        if count:
            text, cut = held + text, len(held) + len(text)
            for _ in range(count):
                if not (end := len(text[:cut].rstrip(_NOTHING))):
                    cut = 0
                    break
                cut = max(text.rfind(b"\n", 0, end), text.rfind(b"\r", 0, end)) + 1
            text, held = text[:cut], text[cut:]
        yield text


def blocks(
    texts: Iterable[bytes], dialect: Dialect, source: Source
) -> Generator[Block, None, None]:
    """The rows below the header. Every sound one comes before an error."""
    settings, line, held, wanted = source.settings, 1, b"", block_bytes(dialect)
    limit, line_ends = settings.max_record_size, (b"\n", b"\r") if dialect.cr_ends else b"\n"

    def rows_in(text: bytes, quote: str | None, last: bool) -> tuple[Positions, Positions, int]:
        found = kernel.csv_rows(text, line, dialect._replace(quote=quote).marks, last)
        return np.frombuffer(found[0], np.int64), np.frombuffer(found[1], np.int64), found[2]

    def cut(text: bytes, last: bool) -> Generator[Block, None, bytes]:
        """Gives what is left of an unfinished row."""
        nonlocal line
        if line <= dialect.skip:
            bounds, _, _ = rows_in(text, None, last)
            skipped = min(dialect.skip + 1 - line, len(bounds) - 1)
            line, text = line + skipped, text[bounds[skipped] :]
            if line <= dialect.skip:
                return text
        bounds, lines, stray = rows_in(text, dialect.quote, last)
        over = np.flatnonzero(
            np.diff(bounds, append=bounds[-1] if stray else len(text)) > limit + 2
        )
        if sound := int(over[0]) if len(over) else len(bounds) - 1:
            yield Block(np.frombuffer(text, np.uint8), bounds, lines).head(sound)
        line = int(lines[sound])
        if len(over):
            raise too_large("the row (or a quote that never closes)", settings)
        if stray:
            where = f", on line {stray}" * (stray > line)
            raise RowError.at(line, f"a quote is not closed, or text follows it{where}{_ADVICE}")
        return text[bounds[sound] :]

    waiting: list[bytes] = []
    try:
        try:
            for text in without_footer(texts, dialect.footer):
                waiting.append(text)
                # A long row is looked at again only once there is twice as much of it.
                if (wanted := wanted - len(text)) <= 0:
                    text, held, waiting = b"".join([held, *waiting]), b"", []
                    held = yield from cut(text, last=False)
                    wanted = min(max(len(held), block_bytes(dialect)), limit - len(held))
        except DataError:
            if held or waiting:  # the text itself has failed, below these rows
                held = yield from cut(b"".join([held, *waiting]), last=True)
                line += count_lines(held)
            raise
        if text := b"".join([held, *waiting]):
            ended = text if text.endswith(line_ends) else text + b"\n"
            if (yield from cut(ended, last=True)):
                raise RowError.at(line, f"a quote never closes{_ADVICE}")
    except RowError as error:
        error.file = source.name
        raise
    except DataError as error:
        raise placed(error, source.name, line) from None


def records_in(block: Block, dialect: Dialect) -> Records:
    """Leaves out blank rows, and any that repeats the header."""
    starts, is_kept = block.bounds[:-1], np.ones(len(block.lines), bool)
    blank = empty = block.lines[:0]
    firsts, idle = block.data.take(starts).tobytes(), f"{dialect.delimiter} \t\r\n".encode()
    if any(byte in firsts for byte in idle):
        is_idle = np.zeros(256, bool)
        is_idle[list(idle)] = True
        is_blank = ~np.logical_or.reduceat(~is_idle[block.data], starts)
        if is_blank.any():
            marks = np.flatnonzero(block.data == ord(dialect.delimiter)).searchsorted(block.bounds)
            is_empty = is_blank & (np.diff(marks) == len(dialect.names) - 1)
            if dialect.blank_rows == "keep":
                is_blank, is_empty = is_blank & ~is_empty, np.zeros_like(is_empty)
            blank, empty, is_kept = block.lines[is_blank], block.lines[is_empty], ~is_blank
    if dialect.header and len(dialect.names) > 1:  # one word may well return as a value
        for header in (dialect.header, codecs.BOM_UTF8 + dialect.header):
            if header[0] in firsts:
                is_kept[_rows_equal(block, header)] = False
    return Records(block if is_kept.all() else block.where(is_kept), blank, empty)


def _rows_equal(block: Block, text: bytes) -> list[int]:
    rows = np.flatnonzero(block.data[block.bounds[:-1]] == text[0])
    rows = rows[block.bounds[rows + 1] - block.bounds[rows] > len(text)]
    for offset in range(1, min(len(text), 16)):
        rows = rows[block.data[block.bounds[rows] + offset] == text[offset]]
    return [row for row in rows.tolist() if block.row(row).data.tobytes().rstrip(b"\r\n") == text]


def sound_head(block: Block, dialect: Dialect) -> tuple[Block, RowError]:
    """Of a block with a ragged row: the rows above it, and its error."""
    width = len(dialect.names)
    row, count = kernel.csv_ragged(block.data.data, block.bounds.data, dialect.marks, width)
    text = block.row(row).data[:256].tobytes().rstrip(b"\r\n").decode(errors="ignore")
    cause = (
        f"the row has {counted(count, 'cell')}, but the table has {counted(width, 'column')}: "
        f"{shortened(text, 60)!r}; see --delimiter, --quote, --skip-rows and --skip-footer"
    )
    return block.head(row), RowError.at(int(block.lines[row]), cause)


def split(block: Block, dialect: Dialect, nulls: tuple[str, ...] = ()) -> list[pa.Array] | None:
    """None if a row is ragged."""
    count, text = len(block.lines), pa.large_string()
    found = kernel.csv_cells(block.data.data, block.bounds.data, dialect.marks, len(dialect.names))
    columns = [
        pa.Array.from_buffers(text, count, list(map(pa.py_buffer, buffers)), empty)
        for empty, *buffers in found
    ]
    if nulls and columns:
        cells = pa.concat_arrays(columns)
        cells = pc.if_else(pc.is_in(cells, pa.array(nulls, text)), pa.scalar(None, text), cells)
        return [cells.slice(at * count, count) for at in range(len(columns))]
    return columns or None
