"""One CSV file as cells of text: its encoding and dialect, and a pass over its columns."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing, suppress
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from dscli.formats.csv.cells import Rules, Seen
from dscli.formats.csv.dialect import Dialect, HeaderError, find_dialect, head_lines
from dscli.formats.csv.options import CsvReading
from dscli.formats.csv.splitting import Block, Cells, RowError, blocks, split
from dscli.formats.decoding import as_utf8, encoding_of, placed
from dscli.runtime.dataclasses import dataclass, field, replace
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import ordered_map
from dscli.schema.types import Type
from dscli.storage.source import Source

Result = TypeVar("Result")
_MOST_THREADS = 4
"""For each file, since several are read at once."""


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
    """In each column, of this input and the others. The survey fills it in."""
    is_surveyed: bool = False
    """To its end."""

    def each_block(
        self,
        chunks: Iterable[bytes],
        work: Callable[[Cells], Result],
        *,
        parallel: bool = True,
        shortcut: Callable[[Block], Result | None] | None = None,
    ) -> Generator[Result, None, None]:
        """What `work` makes of the sound rows, in order, and then any error.

        A `shortcut` may tell that from a block that has not been split.
        """

        def run(block: Block) -> tuple[Result, RowError | None]:
            if shortcut and (result := shortcut(block)) is not None:
                return result, None
            cells = split(block, self.dialect)
            if self.nulls:
                cells = cells._replace(columns=list(map(self._without_nulls, cells.columns)))
            return work(cells), cells.error

        threads = min(self.source.settings.threads, _MOST_THREADS) if parallel else 1
        found = blocks(as_utf8(chunks, self.encoding), self.dialect, self.source)
        with closing(found), closing(ordered_map(run, found, threads)) as results:
            for result, error in results:
                yield result
                if error:
                    error.file = self.source.name
                    raise error

    def _without_nulls(self, column: pa.Array) -> pa.Array:
        is_null = pc.is_in(column, pa.array(self.nulls, column.type))
        return pc.if_else(is_null, pa.scalar(None, column.type), column)


def open_table(source: Source, options: CsvReading, usual: str) -> Table:
    encoding = encoding_of(source, options.encoding)
    try:
        lines = head_lines(
            as_utf8(source.peek(), encoding), source.settings, options.skip_rows or 0
        )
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
        if quoted.dialect.delimiter != "\t" and len(quoted.dialect.names) > 1:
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
    if not refusal:
        strict = replace(quoted, dialect=quoted.dialect._replace(strict=True))
        has_quotes = strict.source.live or _has_quotes(strict.source)
        if not (line := has_quotes and _first_bad_line(strict)):
            return strict
        if 0 < _first_bad_line(bare, line) < line:
            return strict  # its quotes are sound, and the fault is another
    note = "its quotes do not all enclose cells, so they are read as text"
    return replace(bare, dialect=bare.dialect._replace(notes=(*bare.dialect.notes, note)))


def _has_quotes(source: Source) -> bool:
    with suppress(DataError):
        return any(b'"' in chunk for chunk in source.peek(BATCH_BYTES))
    return False


def _first_bad_line(table: Table, last: int | None = None) -> int:
    """0 if there is none up to the `last`. Of a pipe, only the first block is looked at."""
    chunks = first_chunks(table.source, BATCH_BYTES if table.source.live else None)
    try:
        for lines in table.each_block(chunks, lambda cells: cells.lines):
            if last and len(lines) and lines[-1] >= last:
                break
    except RowError as error:
        return error.line
    except DataError:
        pass  # reading reports it
    return 0


class SampleEnd(DataError):
    """Unlike a real end, it does not end the last row."""


def first_chunks(source: Source, limit: int | None) -> Generator[bytes, None, None]:
    """Exactly `limit` bytes, so that what they decide does not depend on how a pipe is filled."""
    for chunk in source.peek(BATCH_BYTES):
        if limit is not None and (limit := limit - len(chunk)) < 0:
            yield chunk[:limit]
            raise SampleEnd("")
        yield chunk
