"""One CSV file as cells of text: its encoding and dialect, and a pass over its columns."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.formats.csv.cells import Rules, Seen
from dscli.formats.csv.dialect import Dialect, HeaderError, find_dialect
from dscli.formats.csv.findings import Findings
from dscli.formats.csv.options import CsvReading
from dscli.formats.csv.sample import head_lines
from dscli.formats.csv.splitting import (
    Positions,
    Records,
    RowError,
    blocks,
    records_in,
    sound_head,
    split,
    without_footer,
)
from dscli.formats.decoding import as_utf8, encoding_of, placed
from dscli.runtime.errors import DataError, DscliError, UsageError
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import ordered_map
from dscli.schema.types import Type
from dscli.storage.source import Source

Result = TypeVar("Result")
_MOST_THREADS = 4
"""For each file, since several are read at once."""


class Cells(NamedTuple):
    columns: list[pa.Array]
    lines: Positions


@dataclass(frozen=True)
class Table:
    source: Source
    encoding: str
    dialect: Dialect
    rules: Rules = field(default_factory=Rules)
    nulls: tuple[str, ...] = ()
    declared: Type | None = None
    """By its sidecar."""
    cast: Mapping[str, Type] = field(default_factory=dict)
    unwanted: frozenset[str] = frozenset()
    seen: tuple[Seen, ...] = ()
    """In each column, of this input and the others. The survey fills in this and the rest."""
    is_surveyed: bool = False
    """To its end."""
    found: Findings | None = None
    dropped: frozenset[str] = frozenset()
    """Columns that only a delimiter at each line's end makes."""
    refusal: DscliError | None = None
    """Of a column that has two readings."""

    def each_block(
        self,
        work: Callable[[Records], Result | None],
        chunks: Iterable[bytes] | None = None,
        parallel: bool = True,
    ) -> Generator[Result, None, None]:
        """What `work` makes of the sound rows, in order, and then any error.

        It gives None for a block with a ragged row. Without `chunks`, a pipe is left as it was.
        """

        def run(records: Records) -> tuple[Result, RowError | None]:
            error = None
            if (result := work(records)) is None:
                block, error = sound_head(records.block, self.dialect)
                result = work(records._replace(block=block))
            assert result is not None
            return result, error

        threads = min(self.source.settings.threads, _MOST_THREADS) if parallel else 1
        texts = as_utf8(self.source.peek(BATCH_BYTES) if chunks is None else chunks, self.encoding)
        found = blocks(texts, self.dialect, self.source)
        results = ordered_map(lambda block: run(records_in(block, self.dialect)), found, threads)
        with closing(found), closing(results):
            for result, error in results:
                yield result
                if error:
                    error.file = self.source.name
                    raise error

    def cells(self, records: Records) -> Cells | None:
        columns = split(records.block, self.dialect, self.nulls)
        return None if columns is None else Cells(columns, records.block.lines)


def open_table(source: Source, options: CsvReading, usual: str) -> Table:
    encoding = encoding_of(source, options.encoding)
    try:
        texts = without_footer(as_utf8(source.peek(), encoding), options.skip_footer)
        lines = head_lines(texts, source.settings, options.skip_rows or 0)
    except DataError as error:
        raise placed(error, source.name, 1) from None

    def table(options: CsvReading) -> Table:
        dialect = find_dialect(lines, options, usual)
        rules = Rules(options.decimal, dialect.delimiter != ",", options.null is None)
        return Table(source, encoding, dialect, rules, tuple(options.null or ()))

    try:
        return table(options) if options.quote else _with_quotes_if_valid(table, options)
    except DscliError as error:
        error.file = error.file or source.name
        raise


def _with_quotes_if_valid(table: Callable[[CsvReading], Table], options: CsvReading) -> Table:
    """Much TSV has no quoting, and so quotes that are text."""
    refusal: DscliError | None = None
    try:
        quoted = table(options)
        if quoted.dialect.delimiter != "\t":
            return quoted
    except HeaderError as error:
        refusal = error
    bare = None
    with suppress(DscliError):
        bare = table(replace(options, quote="none"))
    if not bare or bare.dialect.delimiter != "\t":
        if refusal:
            raise refusal
        return quoted
    if refusal:
        return bare
    strict = replace(quoted, dialect=quoted.dialect._replace(strict=True))
    if not _has_quotes(strict.source):
        return strict
    line, spanning = _first_bad_line(strict)
    if line:
        # Where the rows are ragged sooner without quoting, its quotes are sound.
        return strict if 0 < _first_bad_line(bare, line)[0] < line else bare
    if spanning and not _first_bad_line(bare)[0]:
        raise UsageError(
            "a quote may open a cell of several lines, or be text in rows that are each whole; "
            "say --quote '\"' for the one, or --quote none for the other",
            place=f"line {spanning}",
        )
    return strict


def _has_quotes(source: Source) -> bool:
    with suppress(DataError):
        return any(b'"' in chunk for chunk in source.peek(BATCH_BYTES))
    return False


def _first_bad_line(table: Table, last: int | None = None) -> tuple[int, int]:
    """0 if there is none up to the `last`. With the line of the first row that spans several."""
    marks, width, spanning = table.dialect.marks, len(table.dialect.names), 0

    def work(records: Records) -> tuple[Positions, Positions] | None:
        data, bounds, lines = records.block
        if kernel.csv_ragged(data.data, bounds.data, marks, width)[0] < len(lines):
            return None
        ends = np.flatnonzero(data == ord("\n")).searchsorted(bounds)
        return lines, lines[np.diff(ends) > 1]

    try:
        for lines, long in table.each_block(work):
            spanning = spanning or next(iter(long), 0)
            if last and len(lines) and lines[-1] >= last:
                break
    except RowError as error:
        return error.line, spanning
    except DataError:
        pass  # reading reports it
    return 0, spanning
