"""Finds how a CSV file is laid out, from its first lines: delimiter, title and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from dscli.formats.csv.options import CsvReading
from dscli.formats.text import too_large
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted

HEAD_BYTES = 1 << 16
_DELIMITERS = "\t;,|"
"""The first wins a tie: commas stand within cells more often than semicolons do."""
_SAMPLE_ROWS = 200
_TITLE_ROWS = 50
_NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.A)


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    names: tuple[str, ...] = ()
    skip: int = 0
    """The lines above the first record."""
    is_bare: bool = False
    strict: bool = False
    """A quote may not stand within a cell that is not quoted."""
    keeps_blank_rows: bool = False
    notes: tuple[str, ...] = ()
    ends_unnamed: bool = False


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int
    is_broken: bool

    @property
    def used(self) -> int:
        """Its cells up to the last that is not empty."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1].strip()), 0)

    @property
    def numbers(self) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)

    @property
    def is_numbers(self) -> bool:
        filled = sum(bool(cell.strip()) for cell in self.cells)
        return 0 < self.numbers == filled


class _Table(NamedTuple):
    """The sample, as one delimiter splits it."""

    delimiter: str
    title: list[_Row]
    rows: list[_Row]

    @property
    def width(self) -> int:
        return len(self.rows[0].cells) if self.rows else 0

    @property
    def agreeing(self) -> int:
        return sum(len(row.cells) == self.width for row in self.rows)


def head_lines(texts: Iterable[bytes], settings: Settings, skip: int = 0) -> list[str]:
    """The whole lines that start the text, with at least two below those to `skip`."""
    lines: list[bytes] = []
    rest, size = bytearray(), 0
    try:
        for text in texts:
            rest += text
            if b"\n" not in text and b"\r" not in text:
                if len(rest) > settings.max_record_size + len(text):
                    raise too_large("the row", settings)
                continue
            *whole, rest = rest.splitlines(keepends=True)
            for line in whole:
                lines.append(bytes(line) if len(lines) >= skip else b"\n")
                size += len(line) * (len(lines) > skip)
                if size >= HEAD_BYTES and len(lines) > skip + 1:
                    return [line.decode() for line in lines]
    except DataError:
        # Reading meets it again, once the rows above it have been given.
        lines += [bytes(s) for s in rest.splitlines(keepends=True) if s.endswith((b"\n", b"\r"))]
        if len(lines) <= skip:
            raise
        rest.clear()
    return [line.decode() for line in lines + bytes(rest).splitlines(keepends=True)]


def find_dialect(lines: list[str], options: CsvReading, usual: str) -> Dialect:
    """`usual` is the delimiter that the format's name stands for."""
    skip, told = options.skip_rows or 0, options.delimiter
    if lines and (sep := re.fullmatch(r'"?sep=([\t -~])"?[,;\t]*[\r\n]*', lines[0], re.I)):
        skip, told = max(skip, 1), told or sep[1]
    quote = None if options.quote == "none" else options.quote or '"'
    tables = [
        _table(each, _rows(lines, skip, each, quote), options, each == (told or usual))
        for each in told or _DELIMITERS.replace(quote or "", "")
    ]
    ranked = sorted(tables, key=lambda table: _rank(table, usual), reverse=True)
    table, notes = ranked[0], []
    if (
        len(ranked) > 1
        and table.width > 1
        and _rank(ranked[1], usual)[:3] == _rank(table, usual)[:3]
    ):
        notes.append(
            f"both {table.delimiter!r} and {ranked[1].delimiter!r} could be its delimiter, "
            "and it is read with the first; --delimiter chooses"
        )
    if not table.rows:
        return Dialect(table.delimiter, quote, tuple(options.columns or ()), skip)
    first = table.rows[0]
    if table.title:
        notes.append(
            f"left out the title above line {first.first_line} "
            f"({_shown(table.title[0].cells[:1])}); --skip-rows N says where the table starts"
        )
        skip = table.title[-1].last_line
    has_header = _has_header(first, options)
    if has_header and not table.title and first.first_line > skip + 1:
        notes.append(f"left out {counted(first.first_line - skip - 1, 'blank row')} at the top")
    if has_header and options.columns and options.header is None:
        notes.append(
            f"--columns replaces the header ({_shown(first.cells)}); --no-header keeps it as a row"
        )
    named = first.cells[1:] if has_header and not options.columns else []
    if named and all(cell.startswith(" ") for cell in named):
        notes.append("a space follows each delimiter; numbers and names lose it, and text keeps it")
    is_bare = not (has_header or options.columns) and options.header is None
    names = _names(first, has_header, options.columns)
    skip = first.last_line if has_header else skip
    dialect = Dialect(table.delimiter, quote, names, skip, is_bare, notes=tuple(notes))
    return dialect._replace(ends_unnamed=bool(named) and not named[-1].strip())


def _rows(lines: list[str], skip: int, delimiter: str, quote: str | None) -> list[_Row]:
    """Those that are not blank. One that does not parse counts as a single cell."""
    text = "".join(lines[skip:]).replace("\0", "\ufffd")  # Python 3.10 refuses it
    if len(text) > csv.field_size_limit():  # there is only the one for the whole process
        csv.field_size_limit(min(len(text), 2**31 - 1))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        strict=True,
    )
    rows: list[_Row] = []
    while len(rows) < _SAMPLE_ROWS and (first := skip + reader.line_num + 1) <= len(lines):
        try:
            row = _Row(next(reader), first, skip + reader.line_num, False)
        except csv.Error:
            if rows and skip + reader.line_num == len(lines):  # the sample may end within it
                break
            row = _Row([lines[first - 1]], first, skip + reader.line_num, True)
        if row.used or (quote and quote in lines[first - 1]):
            rows.append(row)
    return rows


def _table(delimiter: str, rows: list[_Row], options: CsvReading, is_usual: bool) -> _Table:
    count = 0 if options.skip_rows is not None or not rows else _title_rows(rows, is_usual)
    is_headless = options.header is False or (options.columns and not options.header)
    if count and is_headless and len(rows[count - 1].cells) == len(rows[count].cells):
        count = 0  # a record whose other cells are empty
    return _Table(delimiter, rows[:count], rows[count:])


def _title_rows(rows: Sequence[_Row], is_usual: bool) -> int:
    """How many rows stand above the table. In doubt none, so that a ragged row is an error."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0
    width = widths.most_common(1)[0][0]
    half = max(1, max(row.used for row in rows if len(row.cells) == width) // 2)
    starts = (len(row.cells) == width and row.used > half for row in islice(rows, _TITLE_ROWS))
    if not (count := next((at for at, is_start in enumerate(starts) if is_start), 0)):
        return 0
    title, header, below = rows[:count], rows[count], rows[count + 1 :]
    is_padded = len(title[-1].cells) == width
    is_set_off = header.first_line > title[-1].last_line + 1
    names_numbers = not header.numbers and any(row.numbers for row in below)
    if is_padded and not is_set_off and header.numbers >= (width if width > 2 else 1):
        return 0  # a header whose other names are empty
    if not (is_usual or is_padded or is_set_off or names_numbers):
        # It may be one column of text, in which this character is common.
        agreeing = sum(len(row.cells) == width for row in below)
        if width == 2 or header.numbers == width or not below or agreeing < len(below):
            return 0
    is_lone = all(row.used <= 1 for row in title)
    return count if is_lone or names_numbers or (is_set_off and not header.numbers) else 0


def _rank(table: _Table, usual: str) -> tuple[bool, int, int, bool]:
    if table.width < 2:
        return False, 0, 0, table.delimiter == usual
    return True, table.agreeing, -len(table.title), False


def _has_header(first: _Row, options: CsvReading) -> bool:
    if options.header is not None:
        return options.header
    if first.is_numbers and len(first.cells) > 1 and not options.columns:
        raise UsageError(
            "the first row holds only numbers; say --header if they name the columns, "
            "and --no-header or --columns A,B if not",
            place=f"line {first.first_line}",
        )
    return not first.is_numbers


class HeaderError(DataError):
    """Its quotes are out of place."""


def _names(first: _Row, has_header: bool, columns: Sequence[str] | None) -> tuple[str, ...]:
    place = f"line {first.first_line}"
    if first.is_broken and (has_header or not columns):
        cause = "a quote is not closed, or text follows it; --quote none reads quotes as text"
        raise HeaderError(cause, place=place)
    if columns:
        if len(columns) != len(first.cells) and not first.is_broken:
            cells = counted(len(first.cells), "cell")
            cause = f"--columns names {len(columns)}, but the row has {cells}"
            raise UsageError(cause, place=place)
        return tuple(columns)
    names = [(has_header and cell.strip()) or f"c{at}" for at, cell in enumerate(first.cells)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        cause = f"two columns are named {twice[0]!r}; --columns A,B gives them other names"
        raise DataError(cause, place=place)
    return tuple(names)


def _shown(cells: Sequence[str]) -> str:
    text = ",".join(cells).strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")
