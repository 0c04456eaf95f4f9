"""Tells whether a table that is being written would read back as it is, without a sidecar."""

import codecs
import re
from collections.abc import Sequence

import numpy as np

from dscli.formats.csv.cells import Rules, kind_of
from dscli.formats.csv.dialect import Dialect, find_dialect
from dscli.formats.csv.findings import Findings, look
from dscli.formats.csv.odd_columns import doubt_about
from dscli.formats.csv.odd_rows import closing_row, has_inner_empty_rows, has_spacers
from dscli.formats.csv.options import CsvReading
from dscli.formats.csv.sample import HEAD_BYTES, head_lines
from dscli.formats.csv.splitting import Block, Positions, block_bytes, records_in
from dscli.formats.csv.table import Table
from dscli.formats.jsonl import is_json_text
from dscli.runtime.errors import DscliError
from dscli.runtime.settings import Settings

_HEAD_BATCHES = 3
"""Enough for the least number of lines that finding a dialect looks at."""


class ReadingBack:
    """It looks at the rows as a reader's survey would, and takes any doubt for a refusal."""

    def __init__(
        self, header: bytes, dialect: Dialect, kinds: Sequence[str], stored: Table | None
    ) -> None:
        """`stored` is the table that these are appended to."""
        self._dialect, self._kinds = dialect._replace(header=header.rstrip(b"\r\n")), kinds
        self._rules = Rules(commas_may_be_decimal=dialect.delimiter != ",")
        found = (stored and stored.found) or Findings.none(len(kinds))
        self._found, self._had_nulls = found._replace(last=None), has_inner_empty_rows(found)
        self._bare_na = bool(stored and stored.dialect.bare_na)
        self._head, self._head_size = [header], 0
        self._waiting: list[tuple[bytes, Positions]] = []
        self._is_plain, self._without_first = True, 0

    def add(self, data: bytes, bounds: Positions) -> None:
        if not self._is_plain:
            return
        if self._head_size < HEAD_BYTES or len(self._head) <= _HEAD_BATCHES:
            self._head.append(data)
            self._head_size += len(data)
        self._waiting.append((data, np.diff(bounds)))
        if sum(len(data) for data, _ in self._waiting) >= block_bytes(self._dialect):
            self._look()

    def _look(self) -> None:
        if not self._waiting:
            return
        (texts, sizes), self._waiting = zip(*self._waiting, strict=True), []
        text, bounds = b"".join(texts), np.append(0, np.cumsum(np.concatenate(sizes)))
        block, dialect = Block(np.frombuffer(text, np.uint8), bounds, bounds[1:]), self._dialect
        records = records_in(block, dialect)
        found = look(records, dialect, self._rules, self._found.seen)
        self._found = self._found.then(found) if found else self._found
        self._without_first += int(np.sum(block.data[bounds[:-1]] == ord(dialect.delimiter)))
        loses_na = self._bare_na and re.search(rb"(?m)(^|[,\t])NA[,\t\r]", text)
        self._is_plain = (
            records.block is block and not loses_na and not self._may_lack_quoting(text, block)
        )

    def _may_lack_quoting(self, text: bytes, block: Block) -> bool:
        """A TSV's cell of several lines, each of which could be a row."""
        if self._dialect.delimiter != "\t" or text.count(b"\n") == len(block.lines):
            return False
        tabs = {line.count(b"\t") for line in text.split(b"\n") if line.strip()}
        return tabs == {len(self._kinds) - 1}

    def is_same(self, settings: Settings) -> bool:
        self._look()
        found, dialect = self._found, self._dialect
        columns = zip(
            dialect.names, found.sorts, found.glances.tolist(), found.counts.tolist(), strict=True
        )
        cells, label = closing_row(found, dialect)
        # Stored blank rows that closed the file stand within it once rows follow them.
        are_blanks_clear = self._had_nulls if len(self._kinds) == 1 else has_spacers(found)
        return (
            self._is_plain
            and (are_blanks_clear or not found.empty)
            and all(kind_of(s) in (k, None) for k, s in zip(self._kinds, found.sorts, strict=True))
            and not any(doubt_about(*column, dialect.delimiter) for column in columns)
            and label is None
            and not (cells[:1] == [""] and self._without_first == 1 and found.records > 3)
            and self._has_plain_header(settings)
        )

    def _has_plain_header(self, settings: Settings) -> bool:
        dialect = self._dialect
        try:
            found = find_dialect(head_lines(self._head, settings), CsvReading(), dialect.delimiter)
        except DscliError:
            return False
        is_odd = (
            found.title
            or found.is_bare
            or found.trims
            or found.cr_ends
            or found.bare_na
            or found.units[1:]
        )
        is_json = len(dialect.names) == 1 and is_json_text([b"".join(self._head)])
        starts_oddly = dialect.header.startswith(codecs.BOM_UTF8) or 0 in dialect.header[:4]
        return found[:3] == dialect[:3] and not (is_odd or is_json or starts_oddly)
