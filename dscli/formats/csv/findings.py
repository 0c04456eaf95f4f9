"""What a pass over a table's blocks finds. The kernel counts, and odd cells get a closer look."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.formats.csv.cells import Rules, Seen, kind_of, observe
from dscli.formats.csv.dialect import Dialect
from dscli.formats.csv.splitting import Block, Positions, Records, split

_BLANK_LINES = 8
_FIRST_ROWS = 16


class Glance(IntEnum):
    """The bits of `CellSort` in text/glance.hpp."""

    EMPTY, WHOLE, POINT, THREE, NULL_WORD, WORD, OTHER, BARE, QUOTED, PADDED, DECIMALS = (
        1 << bit for bit in range(11)
    )


class Findings(NamedTuple):
    seen: Positions
    """The value of each column's `Seen`."""
    glances: Positions
    counts: Positions
    """For each column, its cells with a digit and its words."""
    records: int = 0
    last: Block | None = None
    """The last record."""
    blank: tuple[int, ...] = ()
    """The lines of the last blank rows."""
    empty: int = 0
    first_empty: int = 0
    """How many rows have only empty cells, and the line of the first."""

    @staticmethod
    def none(width: int) -> "Findings":
        zeros = np.zeros(width, np.int64)
        return Findings(zeros, zeros, np.zeros((width, 2), np.int64))

    def then(self, later: "Findings") -> "Findings":
        return Findings(
            self.seen | later.seen,
            self.glances | later.glances,
            self.counts + later.counts,
            self.records + later.records,
            later.last or self.last,
            (*self.blank, *later.blank)[-_BLANK_LINES:],
            self.empty + later.empty,
            self.first_empty or later.first_empty,
        )

    @property
    def sorts(self) -> list[Seen]:
        """A column whose numbers are all quoted, where another's are not, was written as text."""
        seen = list(map(_settled, self.seen.tolist()))
        quoting = self.glances & (Glance.BARE | Glance.QUOTED | Glance.OTHER)
        is_number = np.array([kind_of(each) == "number" for each in seen], bool)
        if (is_number & (quoting & Glance.BARE > 0)).any():
            for at in np.flatnonzero(is_number & (quoting == Glance.QUOTED)):
                seen[at] = _settled((seen[at] | Seen.TEXT).value)
        return seen


@cache
def _settled(value: int) -> Seen:
    """Without what threads saw by chance, before they knew that the column is text."""
    seen = Seen(value)
    if Seen.TEXT in seen:
        return seen & (Seen.NULL | Seen.TEXT)
    if Seen.WORD in seen:
        return seen & ~(Seen.BLANK | Seen.BOOL | Seen.NOT_FINITE | Seen.STAND_IN) | Seen.UNUSUAL
    return seen


def look(
    records: Records, dialect: Dialect, rules: Rules, known: Positions, nulls: tuple[str, ...] = ()
) -> Findings | None:
    """What is `known` from blocks above this one saves work. None if a row is ragged."""
    block, seen = records.block, np.zeros(len(known), np.int64)
    if not known.any() and len(block.lines) > _FIRST_ROWS:  # they show most columns to be text
        first = look(records._replace(block=block.head(_FIRST_ROWS)), dialect, rules, known, nulls)
        known = first.seen if first else known
    is_text = known & Seen.TEXT.value > 0
    found = kernel.csv_sorts(block.data.data, block.bounds.data, dialect.marks, is_text.tobytes())
    if found is None:
        return None
    columns = np.frombuffer(found, np.int64).reshape(-1, 3)
    glances = columns[:, 0]
    for glance, sort in (
        (Glance.EMPTY, Seen.NULL),
        (Glance.WHOLE, Seen.INTEGER),
        (Glance.POINT, Seen.POINT),
        (Glance.THREE, rules.three_decimals),
        (Glance.NULL_WORD, Seen.NULL_WORD | Seen.UNUSUAL),
    ):
        seen |= (glances & glance > 0) * sort.value
    odd = Glance.OTHER | (Glance.POINT | Glance.THREE) * (rules.decimal == ",")
    is_odd = glances & np.where(known & Seen.WORD.value, odd, odd | Glance.WORD) > 0
    closer = np.flatnonzero(is_odd | (~is_text & (not rules.null_words)))
    if nulls or len(closer):
        cells = split(block, dialect, nulls) or []
        seen |= [Seen.NULL.value * bool(each.null_count) for each in cells]
        sorts = observe([cells[at] for at in closer], [Seen.NOTHING] * len(closer), rules)
        seen[closer] = [each.value for each in sorts]
    last = block.row(count - 1) if (count := len(block.lines)) else None
    return Findings(
        seen | known,
        glances,
        columns[:, 1:],
        count,
        last and Block(last.data.copy(), last.bounds, last.lines.copy()),
        tuple(records.blank[-_BLANK_LINES:].tolist()),
        len(records.empty),
        int(next(iter(records.empty), 0)),
    )
