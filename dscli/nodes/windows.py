"""Lets several partitions share one key, by cutting its rows between its windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate, chain

from dscli.batch.batches import Batches, skipping
from dscli.kernel import key_at
from dscli.nodes.aggregate import aggregate
from dscli.nodes.positions import Positions
from dscli.nodes.stream import Stream, Task

_Ends = list[tuple[bytes, int, int]]
"""The first key of a partition and its last, each with the range of its rows there."""


def by_whole_windows(
    in_order: Stream,
    size_of: Callable[[bytes], int],
    join: Callable[[Task, Batches], Batches],
    needs_first: Callable[[Task], bool],
) -> Stream:
    """What `join` makes of sorted rows: one row for each window.

    If it `needs_first`, it sees a key's first window too, which tells when that key was first seen.
    """

    def cut(by_partition: list[_Ends]) -> list[tuple[int, range]]:
        """Where each partition starts, and the first window of a key that it starts inside."""
        spans: dict[bytes, range] = {}
        starts = [0, *accumulate(ends[-1][2] if ends else 0 for ends in by_partition)]
        for start, ends in zip(starts, by_partition, strict=False):
            for key, first, stop in ends:
                begins = spans[key].start if key in spans else start + first
                spans[key] = range(begins, start + stop)
        cuts = [(starts[-1], range(0))]
        for start, ends in reversed(list(zip(starts, by_partition, strict=False))):
            if not ends:
                cuts.append(cuts[-1])
                continue
            span, size = spans[ends[0][0]], size_of(ends[0][0])
            at = min(span.stop, start + (span.start - start) % size)
            cuts.append((at, span[: size * (span.start < at < span.stop)]))
        return cuts[::-1]

    positions, cuts = Positions.of(in_order), aggregate([in_order], _ends, cut)

    def work(task: Task, in_order: Stream) -> Batches:
        if task.partition is None:
            yield from join(task, in_order.batches(task))
            return
        (start, first), (stop, _) = cuts.value(task)[task.partition : task.partition + 2]
        first = first if needs_first(task) else range(0)
        ranges = [(first.start, first.stop), (start, stop)]
        rows = chain.from_iterable(positions.between(task, in_order, *each) for each in ranges)
        yield from filter(None, skipping(join(task, (batch for batch in rows)), bool(first)))

    return in_order.per_partition(work, needs=[positions, cuts])


def _ends(task: Task, in_order: Stream) -> _Ends:
    first = last = None
    leading = last_start = count = 0
    for rows in filter(None, in_order.batches(task)):
        key, places = partial(key_at, rows), range(len(rows))
        first = key(0) if first is None else first
        leading += bisect_right(places, first, key=key)
        if key(places[-1]) != last:
            last = key(places[-1])
            last_start = count + bisect_left(places, last, key=key)
        count += len(rows)
    return [] if first is None or last is None else [(first, 0, leading), (last, last_start, count)]
