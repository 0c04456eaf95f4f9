"""The first rows of a CSV file, as each delimiter would split them."""

import csv
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from dscli.formats.text import too_large
from dscli.runtime.errors import DataError
from dscli.runtime.settings import Settings

HEAD_BYTES = 1 << 16
_LONG_LINE = 1 << 20
_MOST_ROWS = 200
_LEAST_LINES = 4
_STRAY_CR = "\ud800"
"""It stands for a CR that ends no line, and is in no decoded text."""


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int
    is_broken: bool

    @property
    def used(self) -> int:
        """Its cells up to the last that is not empty."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1].strip()), 0)

    @property
    def is_padded(self) -> bool:
        """There is a space beside each delimiter that a cell follows."""
        pairs = [(left, right) for left, right in pairwise(self.cells) if right]
        return bool(pairs) and all(left[-1:] == " " or right[0] == " " for left, right in pairs)


def head_lines(texts: Iterable[bytes], settings: Settings, skip: int = 0) -> list[str]:
    """The whole lines that start the text. One that is far longer than those above ends them."""
    lines: list[bytes] = []
    rest, size = bytearray(), 0
    try:
        for text in texts:
            rest += text
            if b"\n" in text or b"\r" in text:
                *whole, rest = rest.splitlines(keepends=True)
                for line in map(bytes, whole):
                    lines.append(line if len(lines) >= skip else line[len(line.rstrip(b"\r\n")) :])
                    size += len(line) * (len(lines) > skip)
                    if size >= HEAD_BYTES and len(lines) >= skip + _LEAST_LINES:
                        return [line.decode() for line in lines]
            elif len(rest) > _LONG_LINE + 64 * size and any(map(bytes.strip, lines)):
                return [line.decode() for line in lines]
            elif len(rest) > settings.max_record_size + len(text):
                raise too_large("the row", settings)
    except DataError:
        # Reading meets it again, once the rows above it have been given.
        lines += [bytes(s) for s in rest.splitlines(keepends=True) if s.endswith((b"\n", b"\r"))]
        if len(lines) <= skip:
            raise
        rest.clear()
    return [line.decode() for line in lines + bytes(rest).splitlines(keepends=True)]


def ended_by_lf(lines: list[str]) -> list[str]:
    """The same text, in which a CR ends no line by itself."""
    text = re.sub(r"(?<!\r)\r+(?=[^\r\n])", lambda run: _STRAY_CR * len(run[0]), "".join(lines))
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def rows_of(
    lines: list[str], skip: int, delimiter: str, quote: str | None, trims: bool = False
) -> list[Row]:
    """Those that are not blank. One that does not parse counts as a single cell."""
    if (size := sum(map(len, lines))) > csv.field_size_limit():  # one for the whole process
        csv.field_size_limit(min(size, 2**31 - 1))
    reader = csv.reader(
        (line.replace("\0", "\ufffd") for line in lines[skip:]),  # Python 3.10 refuses it
        delimiter=delimiter,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=trims,
        strict=True,
    )
    rows: list[Row] = []
    while len(rows) < _MOST_ROWS and (first := skip + reader.line_num + 1) <= len(lines):
        try:
            cells, is_broken = next(reader), False
        except csv.Error:
            if rows and skip + reader.line_num == len(lines):  # the sample may end within it
                break
            cells, is_broken = [lines[first - 1]], True
        if not rows:  # only a header is kept to the letter
            cells = [cell.replace(_STRAY_CR, "\r") for cell in cells]
        row = Row(cells, first, skip + reader.line_num, is_broken)
        if row.used or (quote and quote in lines[first - 1]):
            rows.append(row)
    return rows
