"""Tells a header from a record, by how its cells compare with those below them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from dscli.formats.csv.sample import Row

_MOST_COLUMNS = 64
_MOST_ROWS = 50
_MISSING = re.compile(r"(?i:na|n/a|#n/a|null|none|nan)|\W*")
_SHAPES = re.compile(
    r"(?P<number>[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?)"
    r"|(?P<bool>(?i:true|false))"
    r"|(?P<address>\w+://.*|\S+@\S+\.\w+)"
    r"|(?P<file>.*\.(?i:jpe?g|png|gif|bmp|tiff?|webp|dcm|wav|flac|mp[34]|ogg|avi|mov|np[yz]|pt|h5"
    r"|txt|pdf|xml|json|csv|gz)|\S+/\S+\.\w{1,4})"
    r"|(?P<date>[-\d ]*(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- .]+\d[-\d ,:]*)"
    r"|(?P<hash>[-0-9a-fA-F]{16,})"
    r"|(?P<sentence>(\S+ +){2,}\S*[.!]|(\S+ +){7,}\S*[^?:)])"
)
_USUAL_NAME = re.compile(
    r"(\w{1,30}_|[A-Z]\w{1,30} (?=[A-Z]))?(?i:id|index|key|name|title|text|label|class|type|value"
    r"|category|field|column|date|time|timestamp|description|note|word|path|file|url|country"
    r"|region|city|year)s?"
)
_YEAR = re.compile(r"(1[89]|20)\d\d")


class Likeness(NamedTuple):
    """How many cells of a row look like names, and how many like the values below them."""

    names: int
    values: int
    has_usual_name: bool = False

    @property
    def is_header(self) -> bool:
        """Anything but a record would be."""
        return self.has_usual_name or self.names >= self.values

    @property
    def is_surely_header(self) -> bool:
        return self.is_header and bool(self.names or self.has_usual_name)


def _shape(cell: str) -> str | None:
    """What values of one sort have in common. None for a word, which may be a name."""
    cell = cell if len(cell) <= 200 else cell[:150] + cell[-50:]
    if found := _SHAPES.fullmatch(cell):
        return found.lastgroup
    digits, count = re.subn(r"\d+", "0", cell)
    return digits if count else None


def _columns(first: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each cell of the row, with the values under it."""
    others = (row for row in below if len(row.cells) == len(first.cells))
    rows = [row.cells for row in islice(others, _MOST_ROWS) if row.cells != first.cells]
    return [
        (top.strip(), [cell for row in rows if not _MISSING.fullmatch(cell := row[at].strip())])
        for at, top in enumerate(first.cells[:_MOST_COLUMNS])
    ]


def is_numbers(row: Row) -> bool:
    return {_shape(cell) for cell in map(str.strip, row.cells) if cell} == {"number"}


def likeness(first: Row, below: Sequence[Row]) -> Likeness:
    columns = _columns(first, below)
    labels = _numbers_as_names(columns)
    names, values, has_usual_name = 0, 0, False
    for top, cells in columns:
        if _MISSING.fullmatch(top):
            continue
        own, shapes = _shape(top), Counter(map(_shape, cells))
        usual = next((shape for shape, count in shapes.items() if 2 * count > len(cells)), None)
        is_usual_name = bool(_USUAL_NAME.fullmatch(top))
        has_usual_name |= is_usual_name
        is_class = top in cells and len(set(cells)) <= max(2, len(cells) // 2)
        if top in labels:
            names += 1
        elif (own and (own == usual or not (cells or "0" in own))) or (
            is_class and not is_usual_name
        ):
            values += 1
        elif usual == "number" or (not own and usual not in (None, "sentence")):
            names += 1
    return Likeness(names, values, has_usual_name)


def _numbers_as_names(columns: Sequence[tuple[str, list[str]]]) -> list[str]:
    """Years over other numbers, or the positions by which pandas names columns."""
    numbers = [(top, cells) for top, cells in columns if _shape(top) == "number"]
    tops = [top for top, _ in numbers]
    if len(tops) == len(columns):
        return []
    if all(
        _YEAR.fullmatch(top) and not any(map(_YEAR.fullmatch, cells[:1])) for top, cells in numbers
    ):
        return tops
    counts = [list(map(str, range(start, start + len(tops)))) for start in (0, 1)]
    has_index = not columns[0][0] and tops == counts[0]
    return tops if has_index or (len(tops) > 3 and tops in counts) else []


def is_indexed(first: Row, below: Sequence[Row]) -> bool:
    """Whether it is pandas' header of an unnamed index and the columns 0, 1 and so on."""
    return not first.cells[0] and bool(_numbers_as_names(_columns(first, below)))


def words_over_numbers(second: Row, below: Sequence[Row]) -> tuple[int, ...]:
    """The columns of numbers in which the row has text, if it has no number itself."""
    columns = _columns(second, below)
    if any(_shape(top) == "number" for top, _ in columns):
        return ()
    return tuple(
        at
        for at, (top, cells) in enumerate(columns)
        if not _MISSING.fullmatch(top) and len(cells) > 1 and set(map(_shape, cells)) == {"number"}
    )
