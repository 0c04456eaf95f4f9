"""Refuses a column that has two readings, at the first cell that makes it so."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscli.formats.csv.cells import (
    COMMAS,
    GROUPED,
    NUMBERS,
    POINTS,
    TEXTS,
    Seen,
    has_unclear_marks,
    kind_of,
    matching,
    sorts_of,
)
from dscli.formats.csv.findings import Glance
from dscli.formats.csv.odd_rows import second_header_advice
from dscli.formats.csv.splitting import Positions
from dscli.formats.csv.table import Table
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.text import shortened

_CODE_NAME = re.compile(r"(.*[\W_])?(version|release|section|code|id|icd\d*)", re.I)
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(u?id|key|user))|.*[a-z]I[Dd]")
_MOST_CODES = 100_000


class Doubt(Enum):
    MARKS = auto()
    WORD = auto()
    SPELLINGS = auto()


def doubt_about(name: str, seen: Seen, glance: int, counts: list[int], mark: str) -> Doubt | None:
    """What a closer look may confirm. `counts` are of cells with a digit, and of words."""
    kind = kind_of(seen)
    if kind == "number":
        if mark == ";" and Seen.EITHER_POINT in seen and not seen & POINTS:
            return Doubt.MARKS
        lengths = glance // Glance.DECIMALS
        if glance & Glance.PADDED and lengths & (lengths - 1):
            is_code = not glance & Glance.BARE or _CODE_NAME.fullmatch(name)
            return Doubt.SPELLINGS if is_code else None
    if kind != "text" or Seen.TEXT in seen:
        return None
    if seen & (Seen.WORD | Seen.BOOL):
        if seen & NUMBERS == Seen.INTEGER and _ID_NAME.fullmatch(name):
            return None  # as A17 is; a cast to text would move the others across split --by
        return Doubt.WORD if seen & NUMBERS and counts[0] > counts[1] else None
    if Seen.OTHER_MARK in seen or (not seen & TEXTS and has_unclear_marks(seen)):
        return Doubt.MARKS
    return Doubt.WORD if seen & NUMBERS else None


def confirmed(table: Table, at: int, doubt: Doubt) -> TypeConflictError | None:
    """It takes another pass, as far as the cell."""
    name = table.dialect.names[at]
    with suppress(DataError), closing(table.each_block(table.cells)) as blocks:
        columns = ((cells.columns[at], cells.lines) for cells in blocks)
        find = _second_spelling if doubt == Doubt.SPELLINGS else _odd_cell
        if found := find(table, at, doubt, columns):
            cause = f"{found[1]}, and --cast {name}=string reads the column as text"
            return TypeConflictError(
                cause, file=table.source.name, place=f"line {found[0]}", field=name
            )
    return None


def _odd_cell(
    table: Table, at: int, doubt: Doubt, columns: Iterator[tuple[pa.Array, Positions]]
) -> tuple[int, str] | None:
    words, marks = Seen.WORD | Seen.BOOL | Seen.STAND_IN, COMMAS | GROUPED | Seen.OTHER_MARK
    for column, lines in columns:
        is_odd = sorts_of(column, table.rules) & (marks if doubt == Doubt.MARKS else words).value
        # X, Y and MT are ids, as A17 is.
        is_id = matching(column, "[A-Z]{1,2}").fill_null(False).to_numpy(zero_copy_only=False)
        if len(rows := np.flatnonzero((is_odd > 0) & ~is_id)):
            cell, line = shortened(column[int(rows[0])].as_py(), 40), int(lines[rows[0]])
            if doubt == Doubt.MARKS:
                return line, _about_marks(table, cell)
            cause = f"{cell!r} stands among numbers; --null TEXT makes such cells null"
            if table.dialect.header and line == table.dialect.skip + 1:
                cause += f", {second_header_advice(table.dialect)}"
            return line, cause
    return None


def _about_marks(table: Table, cell: str) -> str:
    if decimal := table.rules.decimal:
        return f"{cell!r} is no number with --decimal {decimal}; another may fit the file"
    return (
        f"the mark in {cell!r} may group thousands, start decimals or be text; "
        "--decimal . reads 6,718 as 6718, --decimal , reads it as 6.718"
    )


def _second_spelling(
    table: Table, at: int, doubt: Doubt, columns: Iterator[tuple[pa.Array, Positions]]
) -> tuple[int, str] | None:
    """Two codes, such as 345.1 and 345.10, that would be one number."""
    spellings: dict[str, str] = {}
    for column, lines in columns:
        for cell in pc.unique(column.drop_null()).to_pylist():
            number = cell.rstrip("0").removesuffix(".") if "." in cell else cell
            if (other := spellings.setdefault(number, cell)) != cell:
                name = table.dialect.names[at]
                return int(lines[pc.index(column, cell).as_py()]), (
                    f"{cell!r} and {other!r} differ, but are one number; "
                    f"--cast {name}=float64 reads them so"
                )
        if len(spellings) > _MOST_CODES:  # these are measurements
            break
    return None
