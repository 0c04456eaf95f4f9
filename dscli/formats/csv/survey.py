"""Types the columns of all CSV inputs together, by a pass over their cells."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from dscli import kernel
from dscli.formats.csv.cells import Seen, observe
from dscli.formats.csv.remarks import (
    Word,
    remark_on_total,
    remark_on_types,
    remark_on_words,
    total_in,
    words_in,
)
from dscli.formats.csv.splitting import Block, Cells, split
from dscli.formats.csv.table import Table, first_chunks
from dscli.runtime.dataclasses import replace
from dscli.runtime.errors import DataError
from dscli.runtime.settings import BATCH_BYTES

STREAMED_FILE_BYTES = 32 << 20
_REMEMBERED = 10_000
_SORTS = [
    number | null
    for number in (Seen.NOTHING, Seen.INTEGER, Seen.POINT, Seen.POINT)
    for null in (Seen.NOTHING, Seen.NULL)
]
"""By the bits of `kernel.csv_sorts`."""


class Findings(NamedTuple):
    seen: tuple[Seen, ...]
    records: int | None
    """None if the pass did not reach the end."""
    words: dict[str, Word]
    total_line: int = 0


_remembered: dict[Hashable, Findings] = {}
"""Inputs that are read apart, and the tasks of a cluster, each ask about every file."""


def survey(tables: Sequence[Table], streamed: bool) -> list[tuple[Table, int | None]]:
    """With their numbers of records. If `streamed`, only the start of a large input counts."""
    most = max(BATCH_BYTES, STREAMED_FILE_BYTES // len(tables))
    found = [
        _findings(table, None if not streamed else BATCH_BYTES if table.source.live else most)
        for table in tables
    ]
    together: dict[str, Seen] = {}
    words: dict[str, Word] = {}
    surveyed = []
    for table, each in zip(tables, found, strict=True):
        words = each.words | words
        for name, seen in zip(table.dialect.names, each.seen, strict=True):
            together[name] = together.get(name, Seen.NOTHING) | seen
    for table, each in zip(tables, found, strict=True):
        every = tuple(together[name] for name in table.dialect.names)
        surveyed.append(replace(table, seen=every, is_surveyed=each.records is not None))
        if each.total_line:
            remark_on_total(table, each.total_line)
    for table in {table.dialect.names: table for table in surveyed}.values():
        remark_on_types(table, table.seen)
        remark_on_words(table, words)
    return [(table, each.records) for table, each in zip(surveyed, found, strict=True)]


def _findings(table: Table, limit: int | None) -> Findings:
    entry = table.source.entry
    if table.source.live or not entry.version:
        return _look(table, limit)
    key = entry, table.encoding, table.dialect, table.rules, table.nulls, table.unwanted, limit
    if (found := _remembered.get(key)) is None:
        if len(_remembered) >= _REMEMBERED:
            _remembered.clear()
        found = _remembered[key] = _look(table, limit)
    return found


def _at_a_glance(table: Table, block: Block, known: Sequence[Seen]) -> list[Seen] | None:
    """What `observe` would find, if each column is known to be text or holds plain numbers."""
    dialect, usual = table.dialect, Seen.NULL | Seen.INTEGER | Seen.POINT
    is_text = [Seen.TEXT in seen for seen in known]
    if table.nulls or table.rules.decimal == "," or dialect.delimiter in "-.0123456789":
        return None
    if not all(text or seen in usual for text, seen in zip(is_text, known, strict=True)):
        return None
    sorts = kernel.csv_sorts(
        block.data.data, block.bounds.data, dialect.delimiter, dialect.quote or "", bytes(is_text)
    )
    return [seen | _SORTS[sort] for seen, sort in zip(known, sorts, strict=True)] if sorts else None


def _look(table: Table, limit: int | None) -> Findings:
    names = table.dialect.names
    seen = [Seen.TEXT if name in table.unwanted else Seen.NOTHING for name in names]
    count, total_line, words = 0, 0, dict[str, Word]()

    def work(cells: Cells) -> tuple[list[Seen], int, dict[str, Word], int]:
        before = seen  # of some of the blocks above this one, which saves work
        after = observe(cells.columns, before, table.rules)
        return after, len(cells.lines), words_in(table, cells, before, after), total_in(cells)

    def shortcut(block: Block) -> tuple[list[Seen], int, dict[str, Word], int] | None:
        if not (after := _at_a_glance(table, block, seen)):
            return None
        start = block.bounds[-2]
        last = Block(block.data[start:], block.bounds[-2:] - start, block.lines[-1:])
        return after, len(block.lines), {}, total_in(split(last, table.dialect))

    chunks = first_chunks(table.source, limit)
    try:
        for more, rows, new, total in table.each_block(chunks, work, shortcut=shortcut):
            # Once a column is text, what a thread saw in it by chance must not count.
            texts = {name for name, old in zip(names, seen, strict=True) if Seen.TEXT in old}
            words |= {name: word for name, word in new.items() if name not in texts}
            seen = [
                old | (each & Seen.NULL if Seen.TEXT in old else each)
                for old, each in zip(seen, more, strict=True)
            ]
            count, total_line = count + rows, total if rows else total_line
    except DataError:  # reading reports it, after the rows above it
        return Findings(tuple(seen), None, words)
    return Findings(tuple(seen), count, words, total_line)
