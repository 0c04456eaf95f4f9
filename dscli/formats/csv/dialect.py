"""Finds how a CSV file is laid out, from its first lines: delimiter, title and header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from dscli.formats.csv.header import is_indexed, is_numbers, likeness, words_over_numbers
from dscli.formats.csv.options import CsvReading
from dscli.formats.csv.sample import Row, ended_by_lf, rows_of
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.text import counted, shortened

_DELIMITERS = "\t;,|"
_TITLE_ROWS = 50
_MOST_COLUMNS = 100_000
"""The kernel's limit of distinct fields."""


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    names: tuple[str, ...] = ()
    skip: int = 0
    """The lines above the first record."""
    is_bare: bool = False
    strict: bool = False
    """A quote may not stand within a cell that is not quoted."""
    trims: bool = False
    """Spaces around a cell that is not quoted are padding."""
    cr_ends: bool = True
    """A CR ends a line by itself."""
    bare_na: bool = False
    """NA without quotes is null, as where R has quoted every name and text."""
    blank_rows: str | None = None
    footer: int | None = None
    """These two are as the user or the survey gave them."""
    header: bytes = b""
    """A row that repeats it, as in files that were joined, is no record."""
    unnamed: int = 0
    """How many of the last columns have no name."""
    units: tuple[int, ...] = ()
    """The columns of numbers in which the first record has text, as a row of units would."""
    title: str = ""
    renamed: str = ""
    """These two are for the user."""

    @property
    def marks(self) -> tuple[str, str, bool, bool, bool, bool]:
        """For the kernel."""
        return self.delimiter, self.quote or "", self.trims, self.strict, self.cr_ends, self.bare_na


class HeaderError(DataError):
    """Its quotes are out of place."""


class _Table(NamedTuple):
    """The sample, as one delimiter splits it."""

    delimiter: str
    title: list[Row]
    rows: list[Row]
    trims: bool

    @property
    def width(self) -> int:
        return len(self.rows[0].cells) if self.rows else 0

    @property
    def ragged(self) -> int:
        return sum(row.is_broken or len(row.cells) != self.width for row in self.rows)

    @property
    def rank(self) -> tuple[int, int]:
        return (len(self.rows) - self.ragged, -len(self.title)) if self.width > 1 else (0, 0)


def find_dialect(lines: list[str], options: CsvReading, usual: str) -> Dialect:
    """`usual` is the delimiter that the format's name stands for."""
    skip, told = options.skip_rows or 0, options.delimiter
    if lines and (sep := re.fullmatch(r'"?sep=([\t -~])"?[,;\t]*[\r\n]*', lines[0], re.I)):
        skip, told = max(skip, 1), told or sep[1]
    quote = None if options.quote == "none" else options.quote or '"'

    def tables(lines: list[str]) -> list[_Table]:
        delimiters = told or _DELIMITERS.replace(quote or "", "")
        found = [_table(lines, skip, each, quote, options, told or usual) for each in delimiters]
        return sorted(found, key=lambda t: (t.rank, t.width < 2 and t.delimiter == usual))[::-1]

    ranked, cr_ends = tables(lines), False
    if any(line.endswith("\r") for line in lines):
        by_lf = tables(joined := ended_by_lf(lines))
        if not (cr_ends := _cr_ends(lines, joined, ranked[0], by_lf[0])):
            lines, ranked = joined, by_lf
    table = _chosen(ranked)
    dialect = Dialect(
        table.delimiter,
        quote,
        tuple(options.columns or ()),
        skip,
        trims=table.trims,
        cr_ends=cr_ends,
        blank_rows=options.blank_rows,
        footer=options.skip_footer,
    )
    return _with_header(dialect, table, lines, options) if table.rows else dialect


def _cr_ends(lines: list[str], joined: list[str], by_cr: _Table, by_lf: _Table) -> bool:
    """Among lines that end in LF, a CR is text unless the rows are whole only where it is not."""
    if not (lfs := sum(line.endswith("\n") for line in lines)):
        return True
    if by_cr.ragged != by_lf.ragged:
        return by_cr.ragged < by_lf.ragged
    crs = sum(line.endswith("\r") and bool(line.strip()) for line in lines) - sum(
        line.endswith("\r\r\n") for line in joined
    )
    return crs > lfs or (crs > 0 and by_cr.width > 1 and by_cr.width != by_lf.width)


def _chosen(ranked: list[_Table]) -> _Table:
    best = [table for table in ranked if table.width > 1 and table.rank == ranked[0].rank]
    if tabs := [table for table in best if table.delimiter == "\t"]:
        return tabs[0]  # unlike the others, it does not stand in the text of every row
    if len(best) > 1:
        one, other = (repr(table.delimiter) for table in best[:2])
        raise UsageError(f"both {one} and {other} could separate its cells; --delimiter chooses")
    return ranked[0]


def _table(
    lines: list[str], skip: int, delimiter: str, quote: str | None, options: CsvReading, usual: str
) -> _Table:
    def titled(trims: bool) -> _Table:
        rows = rows_of(lines, skip, delimiter, quote, trims)
        top = 0 if options.skip_rows is not None else _title_rows(rows, delimiter == usual)
        is_headless = options.header is False or (options.columns and not options.header)
        if top and is_headless and len(rows[top - 1].cells) == len(rows[top].cells):
            top = 0  # a record whose other cells are empty
        return _Table(delimiter, rows[:top], _ended_alike(rows[top:]), trims)

    table = titled(False)
    shown = table.rows if options.header is False or options.columns else table.rows[:1]
    is_padded = delimiter != " " and bool(shown) and all(row.is_padded for row in shown)
    return titled(True) if is_padded else table


def _ended_alike(rows: list[Row]) -> list[Row]:
    """A header need not end with a delimiter as the records do, nor they as it does."""
    if len(widths := {len(row.cells) for row in rows[1:]}) != 1 or rows[0].used < 2:
        return rows
    first, width = rows[0], widths.pop()
    if width == len(first.cells) + 1 and all(row.used < width for row in rows):
        return [first._replace(cells=[*first.cells, ""]), *rows[1:]]
    return [first._replace(cells=first.cells[:width]), *rows[1:]] if first.used == width else rows


def _title_rows(rows: Sequence[Row], is_usual: bool) -> int:
    """How many rows seem to stand above the table. In doubt none, so a ragged row is an error."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0
    width = widths.most_common(1)[0][0]
    half = max(1, max(row.used for row in rows if len(row.cells) == width) // 2)
    starts = (len(row.cells) == width and row.used > half for row in islice(rows, _TITLE_ROWS))
    if not (top := next((at for at, is_start in enumerate(starts) if is_start), 0)):
        return 0
    title, header, below = rows[:top], rows[top], rows[top + 1 :]
    is_filled_out = len(title[-1].cells) == width
    is_set_off = header.first_line > title[-1].last_line + 1
    like = likeness(header, below)
    if is_filled_out and not is_set_off and not like.is_header:
        return 0  # a header whose other names are empty
    if not (is_usual or is_filled_out or is_set_off or like.is_surely_header):
        # It may be one column of text, in which this character is common.
        is_even = below and all(len(row.cells) == width for row in below)
        if width == 2 or is_numbers(header) or not is_even:
            return 0
    is_lone = all(row.used <= 1 for row in title)
    return top if is_lone or (like.is_header and (like.names or is_set_off)) else 0


def _title_note(table: _Table) -> str:
    """Refuses a title that may as well be the header."""
    top, last, first = table.title[0], table.title[-1], table.rows[0]
    like, shown = likeness(first, table.rows[1:]), _shown(top.cells[:1])
    if first.first_line == last.last_line + 1 and (like.values or not like.names):
        other = "--skip-rows 0" if len(top.cells) > 1 else "--delimiter tab, for one column,"
        raise UsageError(
            f"{shown} may be a title or the header; say --skip-rows {last.last_line} if it is "
            f"a title, and {other} if it is the header",
            place=f"line {top.first_line}",
        )
    return f"left out the title above line {first.first_line} ({shown})"


def _with_header(dialect: Dialect, table: _Table, lines: list[str], options: CsvReading) -> Dialect:
    first, *below = table.rows
    place = f"line {first.first_line}"
    if len(first.cells) > _MOST_COLUMNS:
        cause = (
            f"the row has {len(first.cells):,} cells, and the limit is {_MOST_COLUMNS:,} columns"
        )
        raise DataError(cause, place=place)
    if first.is_broken and not (options.columns and options.header is False):
        cause = "a quote is not closed, or text follows it; --quote none reads quotes as text"
        raise HeaderError(cause, place=place)
    title = _title_note(table) if table.title else ""
    has_header = _has_header(first, below, options) if options.header is None else options.header
    given = _given_names(first, has_header, options.columns, table.rows)
    names, renamed = _distinct([name or f"c{at}" for at, name in enumerate(given)])
    text = "".join(lines[first.first_line - 1 : first.last_line]).rstrip("\r\n")
    is_one_header = not has_header or options.header or options.null or not below
    return dialect._replace(
        names=names,
        skip=first.last_line if has_header else first.first_line - 1 if title else dialect.skip,
        is_bare=not (has_header or options.columns) and options.header is None,
        header=text.encode(errors="replace") if has_header else b"",
        bare_na=has_header and options.null is None and _quotes_text(dialect, text, lines, below),
        unnamed=len(given) - max(1, first._replace(cells=given).used),
        units=() if is_one_header else words_over_numbers(below[0], below[1:]),
        title=title,
        renamed=renamed,
    )


def _quotes_text(dialect: Dialect, header: str, lines: list[str], below: Sequence[Row]) -> bool:
    if not (quote := dialect.quote) or header[:1] + header[-1:] != 2 * quote:
        return False
    return any(quote in lines[row.first_line - 1] for row in below)


def _has_header(first: Row, below: Sequence[Row], options: CsvReading) -> bool:
    like = likeness(first, below)
    has_only_numbers = is_numbers(first) and not is_indexed(first, below)
    if options.columns:
        if has_only_numbers or (like.values and not like.is_surely_header):
            return False
        names = tuple(map(str.strip, first.cells))
        if names != options.columns and sorted(names) == sorted(options.columns):
            raise UsageError(
                "--columns has the header's names in another order, and would rename the columns, "
                "not move them; add --header if that is meant",
                place=f"line {first.first_line}",
            )
        if like.is_surely_header or names == options.columns:
            return True
        cause = "may be a record; say --header if --columns replaces it, and --no-header if not"
    elif has_only_numbers and len(first.cells) == 1:
        return False
    elif like.is_header and not has_only_numbers:
        return True
    else:
        cause = (
            "looks like a record; say --header if it names the columns, "
            "and --no-header or --columns A,B if not"
        )
    raise UsageError(
        f"the first row {_shown(first.cells)} {cause}", place=f"line {first.first_line}"
    )


def _given_names(
    first: Row, has_header: bool, columns: Sequence[str] | None, rows: Sequence[Row]
) -> list[str]:
    """Empty for a column that has none."""
    if not columns:
        return [cell.strip() if has_header else "" for cell in first.cells]
    if len(columns) + 1 == len(first.cells) and all(row.used <= len(columns) for row in rows):
        return [*columns, ""]
    if len(columns) != len(first.cells) and not first.is_broken:
        cause = (
            f"--columns names {len(columns)}, but the row has {counted(len(first.cells), 'cell')}"
        )
        cause += "; to read only some fields, write --fields" * has_header
        raise UsageError(cause, place=f"line {first.first_line}")
    return list(columns)


def _distinct(given: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """A name that returns gains a number. With a note on the first that does."""
    taken, names, note = set(given), [], ""
    numbers: dict[str, count[int]] = {}
    for name in given:
        if name in numbers:
            new = next(each for n in numbers[name] if (each := f"{name}_{n}") not in taken)
            note = note or f"a second column {name!r} is read as {new!r}; --columns renames them"
            taken.add(name := new)
        numbers[name] = count(2)
        names.append(name)
    return tuple(names), note


def _shown(cells: Sequence[str]) -> str:
    return repr(shortened(",".join(cells[:40]).strip(), 40))
