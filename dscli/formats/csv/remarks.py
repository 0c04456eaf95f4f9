"""Tells where a table is read as it stands, but may have been meant otherwise."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dscli.formats.csv.cells import DOUBTFUL, NULL_WORDS, NUMBERS, Seen, first_word, kind_of
from dscli.formats.csv.splitting import Cells
from dscli.formats.csv.table import Table
from dscli.runtime.text import shortened

_MOST_NAMED = 3
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.I)


class Word(NamedTuple):
    """The first cell that makes a column text."""

    file: str
    line: int
    cell: str
    among_numbers: bool
    is_below_header: bool


def words_in(
    table: Table, cells: Cells, before: Sequence[Seen], after: Sequence[Seen]
) -> dict[str, Word]:
    """For the columns that these cells have made text."""
    words = {}
    for name, column, old, new in zip(
        table.dialect.names, cells.columns, before, after, strict=True
    ):
        if Seen.TEXT in new & ~old and (found := first_word(column, table.rules)):
            line, cell = int(cells.lines[found[0]]), shortened(column[found[0]].as_py(), 40)
            words[name] = Word(
                table.source.name, line, cell, found[1], line == table.dialect.skip + 1
            )
    return words


def total_in(cells: Cells) -> int:
    """The line of their last row if it looks like a spreadsheet's sum, and otherwise 0."""
    first = len(cells.lines) and len(cells.columns) > 1 and cells.columns[0][-1].as_py()
    return int(cells.lines[-1]) if first and _TOTAL.fullmatch(first.strip()) else 0


def remark_on_total(table: Table, line: int) -> None:
    table.source.settings.note(
        f"{table.source.name}: line {line} looks like a row of totals, and is read as a record; "
        "filter can leave it out"
    )


def remark_on_words(table: Table, words: Mapping[str, Word]) -> None:
    odd = [
        (name, word)
        for name, seen in zip(table.dialect.names, table.seen, strict=True)
        if (word := words.get(name)) and (word.among_numbers or seen & NUMBERS)
        if name not in table.cast and name not in table.unwanted
    ]
    for name, word in odd[:_MOST_NAMED]:
        if re.fullmatch(r"-?\d{1,3}([\s']\d{3})+([.,]\d+)?", word.cell):
            advice = "with --decimal . or , a space may group thousands"
        elif re.search(r"\d", word.cell):
            advice = "only a plain number is read as one"
        else:
            advice = "--null TEXT makes such a cell null"
            advice += ", and --skip-rows is for a header of several lines" * word.is_below_header
        table.source.settings.note(
            f"{word.file}: line {word.line}: column {name!r} is text because of {word.cell!r}; "
            f"{advice}"
        )
    if more := [name for name, _ in odd[_MOST_NAMED:]]:
        table.source.settings.note(f"such a cell also makes text of {_listed(more)}")


def remark_on_types(
    table: Table, seen: Sequence[Seen], before: Sequence[Seen] | None = None
) -> None:
    """Tells what is new since `before`. Every input has the same to tell, so it names none."""
    settings, names = table.source.settings, table.dialect.names

    def columns(flags: Seen, kinds: tuple[str, ...], unless: Seen = Seen.NOTHING) -> Iterator[str]:
        for at, name in enumerate(names):
            is_new = seen[at] & flags and not (before and before[at] & flags)
            is_free = name not in table.cast and not seen[at] & unless
            if is_new and is_free and kind_of(seen[at]) in kinds:
                yield name

    words = Seen.TEXT | Seen.BOOL
    if named := _listed([*columns(Seen.NULL_WORD, ("number", "decimal comma"))]):
        settings.note(
            f"among the numbers of {named}, {', '.join(NULL_WORDS[:-1])} and {NULL_WORDS[-1]} "
            "are read as null; --null TEXT names the only such text"
        )
    advice = "--decimal . reads 6,718 as 6718, and --decimal , as 6.718"
    if named := _listed([*columns(DOUBTFUL, ("text",), words)]):
        settings.warn(f"kept {named} as text, since a mark may group thousands or not: {advice}")
    if named := _listed([*columns(Seen.COMMA, ("text",), words | DOUBTFUL)]):
        settings.note(f"kept {named} as text; --decimal , reads 12,5 as a number")
    has_commas = any(each & (Seen.COMMA | Seen.POINT_GROUPS) and not each & words for each in seen)
    if (
        table.rules.commas_may_be_decimal
        and has_commas
        and (named := _listed([*columns(Seen.POINT, ("number",))]))
    ):
        settings.warn(
            f"read the points of {named} as decimal marks, though others have decimal commas; "
            "--decimal , reads 1.200 as 1200"
        )
    if table.is_surveyed and table.dialect.ends_unnamed and seen[-1] == Seen.NULL:
        settings.note(
            f"each line ends with a delimiter, which makes the empty column {names[-1]!r}; "
            f"select --drop {names[-1]} leaves it out"
        )


def _listed(names: Sequence[str]) -> str:
    listed = ", ".join(map(repr, names[:_MOST_NAMED]))
    listed += f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return listed and f"column{'s' * (len(names) > 1)} {listed}"
