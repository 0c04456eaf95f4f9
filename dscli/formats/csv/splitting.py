"""Cuts CSV text into blocks of whole rows, and those into columns of text.

pyarrow splits the cells. The rows are found here, since it knows no line numbers, and lets a stray
quote swallow rows or vanish without a word.
"""

import codecs
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
from numpy.typing import NDArray

from dscli import kernel
from dscli.formats.csv.dialect import Dialect
from dscli.formats.decoding import placed
from dscli.formats.text import count_lines, too_large
from dscli.runtime.errors import DataError
from dscli.runtime.text import counted, shortened
from dscli.storage.source import Source

_ADVICE = "; --quote none reads quotes as text"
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

    def where(self, kept: NDArray[np.bool_]) -> "Block":
        sizes = np.diff(self.bounds)
        bounds = np.append(0, np.cumsum(sizes[kept]))
        return Block(self.data[np.repeat(kept, sizes)], bounds, self.lines[kept])


class Cells(NamedTuple):
    """The sound rows of a block."""

    columns: list[pa.Array]
    lines: Positions
    blank: Positions
    """The lines that were left out."""
    error: RowError | None


def blocks(
    texts: Iterable[bytes], dialect: Dialect, source: Source
) -> Generator[Block, None, None]:
    """The rows below the header. Every sound one comes before an error."""
    settings, line, held, wanted = source.settings, 1, b"", 0
    limit = settings.max_record_size

    def rows_in(text: bytes, quote: str | None, last: bool) -> tuple[Positions, Positions, int]:
        found = kernel.csv_rows(text, line, dialect.delimiter, quote or "", dialect.strict, last)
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
            for text in texts:
                waiting.append(text)
                # A long row is looked at again only once there is twice as much of it.
                if (wanted := wanted - len(text)) <= 0:
                    text, held, waiting = b"".join([held, *waiting]), b"", []
                    held = yield from cut(text, last=False)
                    wanted = min(len(held), limit - len(held))
        except DataError:
            if held or waiting:  # the text itself has failed, below these rows
                held = yield from cut(b"".join([held, *waiting]), last=True)
                line += count_lines(held)
            raise
        if text := b"".join([held, *waiting]):
            ended = text if text.endswith((b"\n", b"\r")) else text + b"\n"
            if (yield from cut(ended, last=True)):
                raise RowError.at(line, f"a quote never closes{_ADVICE}")
    except RowError as error:
        error.file = source.name
        raise
    except DataError as error:
        raise placed(error, source.name, line) from None


def _marks(letters: str) -> NDArray[np.bool_]:
    table = np.zeros(256, bool)
    table[list(letters.encode())] = True
    return table


def split(block: Block, dialect: Dialect) -> Cells:
    blank = block.lines[:0]
    is_idle = _marks(dialect.delimiter + " \t\r\n")
    if not dialect.keeps_blank_rows and is_idle[block.data[block.bounds[:-1]]].any():
        is_filled = np.logical_or.reduceat(~is_idle[block.data], block.bounds[:-1])
        if not is_filled.all():
            blank, block = block.lines[~is_filled], block.where(is_filled)
    if columns := _usual_columns(block, dialect):
        return Cells(columns, block.lines, blank, None)
    ragged: list[Any] = []
    try:
        return Cells(_columns(block, dialect, ragged), block.lines, blank, None)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise DataError(f"{error}", place=f"line {block.lines[0]}") from None
    sound, width = ragged[0].number - 1, len(dialect.names)
    cause = (
        f"the row has {counted(ragged[0].actual_columns, 'cell')}, but the table has "
        f"{counted(width, 'column')}: {shortened(ragged[0].text, 60)!r}; "
        "see --delimiter, --quote and --skip-rows"
    )
    error_in_row = RowError.at(int(block.lines[sound]), cause)
    block = block.head(sound)
    return Cells(_columns(block, dialect, []), block.lines, blank, error_in_row)


def _usual_columns(block: Block, dialect: Dialect) -> list[pa.Array]:
    """What `_columns` gives, in half the time. Empty if a row is ragged or very long."""
    count, width = len(block.lines), len(dialect.names)
    found = kernel.csv_cells(
        block.data.data, block.bounds.data, dialect.delimiter, dialect.quote or "", width
    )
    return [
        pa.Array.from_buffers(pa.large_string(), count, list(map(pa.py_buffer, buffers)), nulls)
        for nulls, *buffers in found
    ]


def _columns(block: Block, dialect: Dialect, ragged: list[Any]) -> list[pa.Array]:
    if not len(block.lines):
        return [pa.array([], pa.large_string())] * len(dialect.names)

    def refuse(row: Any) -> str:
        ragged.append(row)
        return "error"

    data = pa.py_buffer(block.data)
    if data[: min(3, len(data))].to_pybytes() == codecs.BOM_UTF8:  # pyarrow drops one
        data = pa.py_buffer(codecs.BOM_UTF8 + data.to_pybytes())
    names = list(map(str, range(len(dialect.names))))
    table = pa_csv.read_csv(
        data,
        pa_csv.ReadOptions(
            use_threads=False, block_size=min(len(data) + 1, 2**31 - 1), column_names=names
        ),
        pa_csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=refuse,
        ),
        pa_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]
