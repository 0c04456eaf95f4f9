"""Deals rows to their parts. Where there are many, these are written one after another."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial

from dscli.batch.batches import Batches
from dscli.batch.columns import as_rows
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows, count_parts, join_rows
from dscli.layouts.destination import WrittenFile
from dscli.nodes.stream import Stream, Task
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.storage.base import Output
from dscli.writing.sharding import PartWriter

_MOST_OPEN_PARTS = 5
"""Each open file has a descriptor, and buffers of up to some tens of megabytes."""


def write_parts(
    encoded: Stream, start: Callable[[int, int | None], PartWriter]
) -> list[list[tuple[WrittenFile, list[Output]]]]:
    """`start` takes a part's number and, if that is known, its count."""
    if len(encoded.parts) > _MOST_OPEN_PARTS:
        return _write_in_turn(encoded, start)
    counts = [part.count for part in encoded.parts] or [encoded.count]
    writers = [start(part, count) for part, count in enumerate(counts)]
    with closing(encoded.mixed_batches(Task())) as batches:
        for rows in batches:
            for part, writer in enumerate(writers):
                writer.write(as_rows(rows).of_part(part) if encoded.parts else rows)
    return [writer.finish() for writer in writers]


def _write_in_turn(
    encoded: Stream, start: Callable[[int, int | None], PartWriter]
) -> list[list[tuple[WrittenFile, list[Output]]]]:
    finished = []
    with closing(_PartSpool(encoded.settings)) as spool:
        with encoded.open() as batches:
            for rows in batches:
                spool.add(rows)
        for part in range(len(encoded.parts)):
            writer = start(part, spool.counts[part])
            for rows in spool.take(part):
                writer.write(rows)
            finished.append(writer.finish())
    return finished


class _PartSpool:
    def __init__(self, settings: Settings) -> None:
        self.counts: dict[int, int] = defaultdict(int)
        self._spool = RowSpool(settings)
        self._room = max(BATCH_BYTES, min(settings.memory // 4, 16 * BATCH_BYTES))
        self._held: dict[int, list[Rows]] = defaultdict(list)
        self._footprint = 0
        self._bounds: dict[int, array[int]] = defaultdict(partial(array, "q"))
        """Where each run of a part starts and stops."""

    def add(self, rows: Rows) -> None:
        for part, count in count_parts(rows).items():
            self._held[part].append(rows.of_part(part))
            self.counts[part] += count
        self._footprint += rows.footprint
        if self._footprint >= self._room:
            for part, batches in self._held.items():
                run = self._spool.append_run([join_rows(batches)])
                self._bounds[part].extend((run.start, run.stop))
            self._held.clear()
            self._footprint = 0

    def take(self, part: int) -> Batches:
        bounds = self._bounds.pop(part, ())
        for run in map(range, bounds[::2], bounds[1::2]):
            yield from self._spool.read(run)
        yield from self._held.pop(part, ())

    def close(self) -> None:
        self._spool.close()
