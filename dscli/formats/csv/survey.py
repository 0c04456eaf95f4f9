"""Types the columns of all CSV inputs together, by a pass over their cells."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import takewhile
from operator import or_
from typing import Any, TypeVar

from dscli.formats.csv.cells import COMMAS, GROUPED, NUMBERS, POINTS, Seen, kind_of
from dscli.formats.csv.columns import is_text
from dscli.formats.csv.findings import Findings, look
from dscli.formats.csv.odd_columns import Doubt, confirmed, doubt_about
from dscli.formats.csv.odd_rows import (
    has_inner_empty_rows,
    require_no_footer,
    require_one_header,
    require_plain_blanks,
)
from dscli.formats.csv.splitting import Records
from dscli.formats.csv.table import Table
from dscli.runtime.errors import DataError, DscliError

Result = TypeVar("Result")
_MARKS = POINTS | COMMAS | GROUPED | Seen.COMMA_IN_QUOTES
_REMEMBERED = 10_000
_remembered: dict[Hashable, Any] = {}
"""Inputs that are read apart, and the tasks of a cluster, each ask about every file."""


def survey(tables: Sequence[Table], streamed: bool) -> list[tuple[Table, int | None]]:
    """With their numbers of records, where the pass reached the end."""
    for table in tables:
        require_one_header(table)
    passes = [_once(table, streamed, partial(_findings, table, streamed)) for table in tables]
    own = [found.sorts for found, _ in passes]
    together: dict[str, Seen] = defaultdict(lambda: Seen.NOTHING)
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for table, (found, _), sorts in zip(tables, passes, own, strict=True):
        is_null = _keeps_empty_lines(table, found)
        for name, seen, more in zip(table.dialect.names, sorts, found.counts.tolist(), strict=True):
            together[name] |= seen | Seen.NULL | Seen.UNUSUAL if is_null else seen
            counts[name] = [counts[name][0] + more[0], counts[name][1] + more[1]]
    surveyed = []
    for table, (found, is_whole), sorts in zip(tables, passes, own, strict=True):
        dialect, records = table.dialect, found.records
        if _keeps_empty_lines(table, found):
            dialect, records = dialect._replace(blank_rows="keep"), records + found.empty
        dropped = dialect.names[len(dialect.names) - dialect.unnamed :]
        dropped = tuple(takewhile(lambda name: not kind_of(together[name]), reversed(dropped)))
        seen_in = _typed_together(sorts, [together[name] for name in dialect.names], table)
        table = replace(table, dialect=dialect, seen=seen_in, is_surveyed=is_whole, found=found)
        table = replace(table, dropped=frozenset(dropped) - table.cast.keys())
        refusal = _first_refusal(table, found, counts)
        surveyed.append((replace(table, refusal=refusal), records if is_whole else None))
    # A column is refused as a whole, before any input has given a record.
    refusal = next(filter(None, (table.refusal for table, _ in surveyed)), None)
    return [(replace(table, refusal=refusal), records) for table, records in surveyed]


def _keeps_empty_lines(table: Table, found: Findings) -> bool:
    """In one column an empty line is a null, unless such lines only close the file."""
    dialect = table.dialect
    is_unsaid = len(dialect.names) == 1 and not dialect.blank_rows
    return is_unsaid and (has_inner_empty_rows(found) or not found.last)


def _once(table: Table, what: Hashable, find: Callable[[], Result]) -> Result:
    if table.source.live or not (entry := table.source.entry).version:
        return find()
    key = entry, table.encoding, table.dialect, table.rules, table.nulls, what
    if (found := _remembered.get(key)) is None:
        if len(_remembered) >= _REMEMBERED:
            _remembered.clear()
        found = _remembered[key] = (find(),)
    result: Result = found[0]
    return result


def _findings(table: Table, streamed: bool) -> tuple[Findings, bool]:
    """And whether they are of the whole table."""
    names = table.dialect.names
    found = Findings.none(len(names))
    is_declared = all(name in table.cast or name in table.unwanted for name in names)
    if not names or (streamed and table.source.live and is_declared):  # it may never end
        return found, not names

    def work(records: Records) -> Findings | None:
        """A thread knows only of some of the blocks above its own."""
        return look(records, table.dialect, table.rules, found.seen, table.nulls)

    try:
        for more in table.each_block(work):
            found = found.then(more)
    except DataError:  # reading reports it, after the rows above it
        return found, False
    require_no_footer(table, found)
    if len(names) > 1:
        require_plain_blanks(table, found)
    return found, True


def _typed_together(own: Sequence[Seen], shared: Sequence[Seen], table: Table) -> tuple[Seen, ...]:
    """Each file has its own decimal mark, which its other columns or the other files may show."""
    is_number = {each: kind_of(each) in ("number", "decimal comma") for each in set(own)}
    in_file = reduce(or_, (each for each in is_number if is_number[each]), Seen.NOTHING)

    @cache
    def joined(seen: Seen, every: Seen) -> Seen:
        if Seen.TEXT in every:
            return every & (Seen.NULL | Seen.TEXT)
        others = every & ~_MARKS
        if every & NUMBERS & ~Seen.SPACE_GROUPS:
            others |= Seen.INTEGER
        if not seen & (Seen.EITHER | Seen.EITHER_POINT) or seen & (POINTS | COMMAS):
            return seen | others
        shown = in_file if in_file & (POINTS | COMMAS) else every
        if shown & COMMAS:
            # Between tabs, 1,5 may as well be a list, and so proves nothing of 1.500.
            is_sure = table.dialect.delimiter == ";" or Seen.EITHER_POINT not in seen
            others |= Seen.COMMA if is_sure else Seen.COMMA | Seen.POINT
        return seen | others | (Seen.POINT if shown & POINTS else Seen.NOTHING)

    return tuple(map(joined, own, shared))


def _first_refusal(
    table: Table, found: Findings, counts: dict[str, list[int]]
) -> DscliError | None:
    columns = zip(table.dialect.names, table.seen, found.glances.tolist(), strict=True)
    for at, (name, seen, glance) in enumerate(columns):
        doubt = doubt_about(name, seen, glance, counts[name], table.dialect.delimiter)
        if not doubt or name in table.unwanted:
            continue
        # A cast refuses what it cannot read, but would take 12.000 for 12.
        wanted = table.cast.get(name)
        if wanted and (is_text(wanted) or doubt != Doubt.MARKS or kind_of(seen) != "number"):
            continue
        if refusal := _once(table, (at, doubt), partial(confirmed, table, at, doubt)):
            return refusal
    return None
