"""Where a partition stands in its stream. The first starts at 0, so one machine counts nothing."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from dscli.batch.batches import PAUSE, Batches, limited, skipping
from dscli.batch.sorting import map_positioned
from dscli.kernel import Rows, join_rows
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.stream import NO_FIELDS, PASSED_ON, PerPartition, Stream, Task

SPACING = 1 << 40


@dataclass(eq=False)
class Runs(PerPartition):
    """Whatever cuts its batches must do so at a multiple of `size` records."""

    size: int


class Positions(Aggregate[Sequence[int]]):
    """Its value has the position at which each partition starts, and then the stream's length."""

    @staticmethod
    def of(stream: Stream) -> "Positions":
        def count(task: Task, stream: Stream) -> int:
            if task.partition is None and stream.count is not None:
                return stream.count
            with closing(stream.mixed_batches(task._replace(replay=True))) as batches:
                return sum(map(len, batches))

        def starts(counts: list[int]) -> list[int]:
            return [0, *accumulate(counts)]

        return Positions((stream,), stream.runner, count, starts, fields=NO_FIELDS)

    def start(self, task: Task) -> int:
        return self.value(task)[task.partition] if task.partition else 0

    def stop(self, task: Task) -> int | None:
        """None for a stream that is read whole, which may have no end."""
        return None if task.partition is None else self.value(task)[task.partition + 1]

    def length(self, task: Task) -> int:
        """Of the task's partition. A whole stream is counted for it, unless that was done."""
        starts, at = self.value(task), task.partition or 0
        return starts[at + 1] - starts[at]

    def between(self, task: Task, stream: Stream, start: int, stop: int | None) -> Batches:
        """The records at these positions, from whichever partitions hold them."""
        if task.partition is None:
            with stream.open(task) as batches:
                rest = skipping(batches, start) if start else batches
                yield from rest if stop is None else limited(rest, stop - start)
            return
        starts = self.value(task)
        stop = starts[-1] if stop is None else min(stop, starts[-1])
        while start < stop:
            number = bisect_right(starts, start) - 1
            end = min(stop, starts[number + 1])
            with stream.open(task._replace(partition=number)) as batches:
                yield from limited(skipping(batches, start - starts[number]), end - start)
            start = end

    def whole_runs(self, task: Task, stream: Stream, size: int) -> Batches:
        """The runs of `size` records that start in the task's partition."""
        start, stop = self.start(task), self.stop(task)
        return self.between(task, stream, start + -start % size, stop and stop + -stop % size)

    def in_runs(self, stream: Stream, size: int, drop_remainder: bool = False) -> Stream:
        """The same records, in batches whose lengths are multiples of `size`, but for the last."""

        def work(task: Task, stream: Stream) -> Batches:
            held: list[Rows] = []
            count = 0
            for rows in self.whole_runs(task, stream, size):
                if not rows:
                    yield PAUSE
                    continue
                held.append(rows)
                count += len(rows)
                if count >= size:
                    ready, count = join_rows(held), count % size
                    held = [ready[len(ready) - count :].copy()] if count else []
                    yield ready[: len(ready) - count]
            if held and not drop_remainder:
                yield join_rows(held)

        return stream.derive(Runs((stream,), work, size, needs=(self,)))


class Alignment:
    """Streams side by side, cut where the first is. The last partition has any surplus."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.needs = tuple(map(Positions.of, streams))

    def start(self, task: Task) -> int:
        return self._cut(task, task.partition or 0) or 0

    def batches(self, task: Task, number: int, stream: Stream) -> Batches:
        stop = None if task.partition is None else self._cut(task, task.partition + 1)
        return self.needs[number].between(task, stream, self.start(task), stop)

    def _cut(self, task: Task, at: int) -> int | None:
        if not at or at == len(starts := self.needs[0].value(task)) - 1:
            return None
        return min(starts[at], *(each.value(task)[-1] for each in self.needs))


def spaced_start(task: Task) -> int:
    """A position with gaps between the partitions, which tells the order and costs no pass."""
    return (task.partition or 0) * SPACING


def positioned(
    stream: Stream, positions: Positions | None, work: Callable[[Task, Rows, int], Rows]
) -> Stream:
    """`work` gets each batch, and the position of its first row: an exact one, or a spaced one."""

    def numbered(task: Task, stream: Stream) -> Batches:
        start = positions.start(task) if positions else spaced_start(task)
        with closing(stream.mixed_batches(task)) as batches:
            counted = positions.counting(task, batches) if positions else batches
            yield from map_positioned(
                lambda rows, at: work(task, rows, start + at), counted, stream.settings
            )

    needs = [positions] if positions else []
    return stream.per_partition(numbered, needs=needs, fields=PASSED_ON)


def before(survey: Aggregate[list[Any]], task: Task) -> list[Any]:
    """Of an aggregate that lists its partial results: those of the earlier partitions."""
    return survey.value(task)[: task.partition] if task.partition else []


def following(survey: Aggregate[list[Any]], task: Task, stream: Stream) -> Batches:
    """Of the stream of such an aggregate: the records of the later partitions."""
    if task.partition is not None:
        for number in range(task.partition + 1, len(survey.value(task))):
            yield from stream.batches(task._replace(partition=number))
