"""Runs operations on records that were looked up, and on marks that stand for records.

A lookup is a share of a stream, so stages treat it as they do a cluster's task. A mark is a row
whose origin has a record's id in place of its position.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches
from dscli.batch.codec import VALUES
from dscli.kernel import Rows
from dscli.nodes.stream import Epoch, Share, Stream
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.types import LOOSE
from dscli.storage.spans import Array, origins_of, placed

Fetch = Callable[[Array], Rows]
"""The rows with these numbers, in that order. They are int64, and there is at least one."""
Source = Callable[[Epoch], Batches]

_NULL = bytes(kernel.from_python([None]).joined())
_MOST_MARKS = 1 << 15


class _Lookup(Share):
    given: Mapping[Hashable, Rows]


def given_or(source: Source, inlet: Source, epoch: Epoch) -> Batches:
    if not isinstance(epoch.share, _Lookup):
        yield from source(epoch)
    elif rows := epoch.share.given.get(inlet):
        yield rows


class Inlet:
    """A stream's source, which gives the rows of a lookup instead of its own."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __call__(self, epoch: Epoch) -> Batches:
        return given_or(self.source, self, epoch)


def with_inlet(stream: Stream) -> Stream:
    return stream.derive(Inlet(stream.batches), count=stream.count, runs=stream.runs)


def looked_up(stream: Stream, given: Mapping[Any, Rows], searches: list[Any] | None = None) -> Rows:
    """What a stream makes of the rows that are `given` to its inlets."""
    if stream.source in given:
        return reduce(lambda rows, step: step(rows), stream.steps, given[stream.source])
    lookup = _Lookup(0, None, [] if searches is None else searches, 0, {})
    lookup.given = given
    return kernel.join_rows([*stream.batches(Epoch(share=lookup))] or [PAUSE])


def grouped(groups: Array) -> tuple[list[tuple[int, Array | slice]], Array | None]:
    """Each group with the positions of its members, and what puts those back in their order."""
    if (groups == groups[0]).all():
        return [(int(groups[0]), slice(None))], None
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    cuts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(order)]
    members = map(order.__getitem__, map(slice, cuts, cuts[1:]))
    return list(zip(ordered[cuts[:-1]].tolist(), members, strict=True)), np.argsort(order)


def restored(parts: Sequence[Rows], order: Array | None) -> Rows:
    rows = kernel.join_rows(parts)
    return rows if order is None else kernel.take_rows(rows, order.data)


def in_order(fetch: Fetch, count: int) -> Iterator[tuple[int, Rows]]:
    """All rows, in batches that start small, each with the number of its first."""
    start, size = 0, 1
    while start < count:
        rows = fetch(np.arange(start, min(start + size, count), dtype=np.int64))
        yield start, rows
        start, size = start + len(rows), max(1, min(8 * size, size * BATCH_BYTES // rows.footprint))


def marked(rows: Rows, first: int) -> Rows:
    origins = origins_of(rows)
    return placed(rows, origins[:, 0], origins[:, 1], np.arange(first, first + len(rows)))


def ids_of(marks: Rows) -> Array:
    return origins_of(marks)[:, 2]


def blanks(first: int, count: int) -> Batches:
    """Marks that hold nothing, for operations that go by position alone."""
    for start in range(first, first + count, _MOST_MARKS):
        yield _blanks(start, min(_MOST_MARKS, first + count - start))


def _blanks(first: int, count: int) -> Rows:
    return kernel.validate_values()(kernel.rows_from_fixed(_NULL * count, 1, count, 0, 0, first))


def blanked(marks: Rows) -> Rows:
    return kernel.with_origins(_blanks(0, len(marks)), kernel.origins_of(marks))


def blank_stream(like: Stream, source: Source, **changes: Any) -> Stream:
    return replace(like.derive(source, **changes), codec=VALUES, schema=LOOSE, recordings=())
