"""Refuses a table with a row that may or may not be a record: units, totals, empty cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dscli.formats.csv.cells import NUMBERS, Seen, kind_of, matching
from dscli.formats.csv.columns import typed
from dscli.formats.csv.dialect import Dialect
from dscli.formats.csv.findings import Findings
from dscli.formats.csv.splitting import split
from dscli.formats.csv.table import Table
from dscli.runtime.errors import UsageError
from dscli.runtime.text import shortened

_TOTAL = re.compile(
    r"((grand |sub-?)?total[se]?|gesamt\w*)\b.{0,20}|(sum|summe|all|overall|average|mean):?", re.I
)
_MOST_COLUMNS = 32
_FOOTER_LINES = 5


def _refusal(table: Table, line: int, cause: str) -> UsageError:
    return UsageError(cause, file=table.source.name, place=f"line {line}")


def second_header_advice(dialect: Dialect) -> str:
    return f"--skip-rows {dialect.skip} --columns A,B reads a table with a header of two rows"


def require_one_header(table: Table) -> None:
    """One such cell alone may be an id, and is left to the rules for columns."""
    dialect = table.dialect
    if sum(dialect.names[at] not in table.cast for at in dialect.units) > 1:
        cause = (
            "the row has text above the numbers of several columns, as units would; "
            f"{second_header_advice(dialect)}, and --header says that this row is a record"
        )
        raise _refusal(table, dialect.skip + 1, cause)


def has_inner_empty_rows(found: Findings) -> bool:
    return bool(found.last and 0 < found.first_empty < found.last.lines[0])


def has_spacers(found: Findings) -> bool:
    """Where some text is in every record, a row without it only spaces the table."""
    return any(kind_of(seen) == "text" and Seen.NULL not in seen for seen in found.sorts)


def require_plain_blanks(table: Table, found: Findings) -> None:
    if has_inner_empty_rows(found) and not table.dialect.blank_rows and not has_spacers(found):
        cause = (
            "the row has only empty cells; say --blank-rows keep if such rows are records "
            "of nulls, and --blank-rows skip if not"
        )
        raise _refusal(table, found.first_empty, cause)


def closing_row(found: Findings, dialect: Dialect) -> tuple[list[str], int | None]:
    """The first cells of the last record, and which of them names a total."""
    if not found.last or len(dialect.names) < 2 or found.records < 2:
        return [], None
    columns = (split(found.last, dialect) or [])[:_MOST_COLUMNS]
    cells = [(column[0].as_py() or "").strip() for column in columns]
    first = next((at for at, cell in enumerate(cells) if cell), 0)
    return cells, first if _TOTAL.fullmatch(cells[first]) else None


def require_no_footer(table: Table, found: Findings) -> None:
    cells, label = closing_row(found, table.dialect)
    if not cells or not found.last or table.dialect.footer is not None:
        return
    line = int(found.last.lines[0])
    above = [each for each in found.blank if each < line]
    lines = line - above[-1] if above else 0
    if 0 < lines <= _FOOTER_LINES and len(above) <= 3 and not any(cells[1:]):
        what = "a remark below the table"
    elif (label is not None or (not cells[0] and found.records > 3)) and _is_total(
        table, found, cells, label
    ):
        what, lines = "a row of totals", 1
    else:
        return
    cause = (
        f"{shortened(table.dialect.delimiter.join(cells), 40)!r} looks like {what}; "
        f"--skip-footer {lines} leaves it out, and --skip-footer 0 reads it as a record"
    )
    raise _refusal(table, line, cause)


def _is_total(table: Table, found: Findings, last: list[str], label: int | None) -> bool:
    """A name alone is no proof: it holds sums, or differs from all the records above it."""
    sorts, key = found.sorts, label or 0
    if label is not None and sorts[key] & NUMBERS and found.counts[key, 1] == 1:
        return True  # the only word among numbers
    is_number = [kind_of(each) in ("number", "decimal comma") for each in sorts[: len(last)]]
    summed = [at for at, cell in enumerate(last) if cell and is_number[at]]
    if not summed:
        return False
    sums, addends, ends = np.zeros(len(summed)), np.zeros(len(summed)), np.zeros(len(summed))
    nulls, words = np.zeros(len(last), int), 0
    for columns, lines in table.each_block(table.cells):
        nulls += [column.null_count for column in columns[: len(last)]]
        if label is None and nulls[0] > 1:
            return False
        if len(lines):
            words += pc.sum(matching(columns[key], r"\D*"), min_count=0).as_py()
            values = np.array([_floats(table, columns[at], sorts[at]) for at in summed])
            sums, addends, ends = (
                sums + values.sum(1),
                addends + (values != 0).sum(1),
                values[:, -1],
            )
    is_sum = np.isclose(sums, 2 * ends, rtol=1e-4, atol=0) & (addends > 2)
    if label is None:
        return all(is_sum)
    has_gap = any(not cell and count == 1 for cell, count in zip(last, nulls, strict=True))
    return found.records > 2 and (any(is_sum) or has_gap or words == 1)


def _floats(table: Table, column: pa.Array, seen: Seen) -> NDArray[np.float64]:
    """Zeros for what is missing or not finite."""
    cells = typed(column, seen, table.rules, None).cells.cast(pa.float64())
    return np.asarray(np.nan_to_num(cells.to_numpy(zero_copy_only=False), posinf=0, neginf=0))
