"""Types the columns of all CSV inputs together, by a pass over their cells."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dscli.formats.csv.cells import DOUBTFUL, NULL_WORDS, Seen, kind_of, observe
from dscli.formats.csv.splitting import Cells
from dscli.formats.csv.table import Table, first_chunks
from dscli.runtime.errors import DataError
from dscli.runtime.settings import BATCH_BYTES

STREAMED_FILE_BYTES = 32 << 20
_REMEMBERED = 10_000


class Findings(NamedTuple):
    seen: tuple[Seen, ...]
    records: int | None
    """None if the pass did not reach the end."""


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
    for table, each in zip(tables, found, strict=True):
        for name, seen in zip(table.dialect.names, each.seen, strict=True):
            together[name] = together.get(name, Seen.NOTHING) | seen
    return [
        (
            replace(
                table,
                seen=tuple(together[name] for name in table.dialect.names),
                is_surveyed=each.records is not None,
            ),
            each.records,
        )
        for table, each in zip(tables, found, strict=True)
    ]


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


def _look(table: Table, limit: int | None) -> Findings:
    seen = [Seen.TEXT if name in table.unwanted else Seen.NOTHING for name in table.dialect.names]
    count = 0

    def work(cells: Cells) -> tuple[list[Seen], int]:
        return observe(cells.columns, seen, table.rules), len(cells.lines)

    try:
        for more, rows in table.each_block(first_chunks(table.source, limit), work):
            seen = [old | new for old, new in zip(seen, more, strict=True)]
            count += rows
    except DataError:  # reading reports it, after the rows above it
        return Findings(tuple(seen), None)
    return Findings(tuple(seen), count)


def remark(table: Table, seen: Sequence[Seen], before: Sequence[Seen] | None = None) -> None:
    """Tells what is new since `before`. Every input has the same to tell, so it names none."""
    settings, names = table.source.settings, table.dialect.names

    def columns(flags: Seen, kinds: tuple[str, ...], unless: Seen = Seen.NOTHING) -> str:
        def found() -> Iterator[str]:
            for at, name in enumerate(names):
                is_new = seen[at] & flags and not (before and before[at] & flags)
                is_free = name not in table.cast and not seen[at] & unless
                if is_new and is_free and kind_of(seen[at]) in kinds:
                    yield repr(name)

        chosen = list(found())
        listed = ", ".join(chosen[:3]) + f" and {len(chosen) - 3} more" * (len(chosen) > 3)
        return listed and f"column{'s' * (len(chosen) > 1)} {listed}"

    words = Seen.TEXT | Seen.BOOL
    if named := columns(Seen.NULL_WORD, ("number", "decimal comma")):
        settings.note(
            f"among the numbers of {named}, {', '.join(NULL_WORDS[:-1])} and {NULL_WORDS[-1]} "
            "are read as null; --null TEXT names the only such text"
        )
    advice = "--decimal . reads 6,718 as 6718, and --decimal , as 6.718"
    if named := columns(DOUBTFUL, ("text",), words):
        settings.warn(f"kept {named} as text, since a mark may group thousands or not: {advice}")
    if named := columns(Seen.COMMA, ("text",), words | DOUBTFUL):
        settings.note(f"kept {named} as text; --decimal , reads 12,5 as a number")
