"""Seekers for the formats in which a record is one span of a file's bytes."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.formats.base import ReadContext, Seeker
from dscli.kernel import Rows
from dscli.storage.spans import Array, Index, Spans, origins_of, placed, with_next

START_AND_NUMBER = np.dtype([("start", "<i8"), ("number", "<u4")])


def seeking(kind: Callable[..., Seeker], context: ReadContext, *arguments: Any) -> Seeker | None:
    return kind(context, *arguments) if Spans.can_seek(context.source) else None


class FixedRows(Seeker):
    """Rows of one width, which need no index."""

    def __init__(self, context: ReadContext, start: int, width: int, count: int) -> None:
        self._spans = Spans(context.source, context.number)
        self._start, self._width, self.count = start, width, count

    @classmethod
    def of(cls, context: ReadContext, start: int, width: int) -> Seeker | None:
        """None for a file of another size than it should have, which reading will explain."""
        count, source = context.header.records, context.source
        if count is None or source.plain_size != start + count * width:
            return None
        return seeking(cls, context, start, width, count)

    def read(self, index: Index, records: Array) -> Rows:
        starts = records * self._width + self._start
        return self._spans.read(starts, starts + self._width, records, kernel.IDENTITY)


class Delimited(Seeker):
    """Each record reaches from the byte in its origin to the next one's."""

    def __init__(
        self,
        context: ReadContext,
        read: Callable[[ReadContext], Batches],
        parse: Callable[[Rows], Rows],
    ) -> None:
        self._spans = Spans(context.source, context.number)
        self._context, self._read, self._parse = context, read, parse

    def scan(self, write: Callable[[Array], None]) -> int:
        count = 0
        with closing(self._read(self._context)) as batches:
            for rows in batches:
                write(origins_of(rows)[:, 2])
                count += len(rows)
        write(np.array([self._context.source.plain_size]))
        return count

    def read(self, index: Index, records: Array) -> Rows:
        return self._spans.read(*with_next(index, records), records, self._parse)


class JsonValues(Seeker):
    """Its index has each value's first byte and its line."""

    item = START_AND_NUMBER

    def __init__(self, context: ReadContext, in_array: bool) -> None:
        self._spans = Spans(context.source, context.number)
        self._context, self._in_array = context, in_array

    def scan(self, write: Callable[[Array], None]) -> int | None:
        context, count, fed = self._context, 0, 0
        limit = context.source.settings.max_record_size
        scanner = kernel.JsonScanner(context.number, limit, self._in_array)
        for chunk in chain(context.chunks(), [b""]):
            rows, fed = scanner.feed(chunk, not chunk), fed + len(chunk)
            if scanner.line >= 2**32:
                return None
            items = np.empty(len(rows), self.item)
            items["start"] = np.frombuffer(kernel.scanned_starts(rows, fed), np.int64)
            items["number"] = origins_of(rows)[:, 2]
            write(items)
            count += len(rows)
        write(np.array([(fed, 0)], self.item))
        return count

    def read(self, index: Index, records: Array) -> Rows:
        items, following = with_next(index, records)
        parse = partial(self._parse, records, items["number"])
        return self._spans.read(items["start"].copy(), following["start"].copy(), records, parse)

    def _parse(self, records: Array, lines: Array, spans: Rows) -> Rows:
        return kernel.first_json_values(placed(spans, self._context.number, records, lines))
