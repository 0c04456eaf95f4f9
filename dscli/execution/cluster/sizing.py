"""How much work goes into one task."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from dscli.formats.pieces import Piece
from dscli.nodes.scan import FileRange

MOST_TASKS = 1024
"""In one pass. A shuffle makes about the square of this many requests."""
_TASK_BYTES = 256 << 20
_SMALLEST_PIECE = 4 << 20
_RANGE_BYTES = 1 << 20
_FEW_PARTITIONS = 16


def task_count(size: int, slots: int) -> int:
    return min(MOST_TASKS, max(2 * slots, size // _TASK_BYTES))


def piece_counts(sizes: Sequence[int], slots: int) -> list[int]:
    """How many tasks each file would fill."""
    total = sum(sizes) or 1
    tasks = task_count(total, slots)
    return [min(size * tasks // total, size // _SMALLEST_PIECE) for size in sizes]


def divide_files(
    sizes: Sequence[int], slots: int, pieces: Mapping[int, Sequence[Piece]] = {}
) -> list[FileRange]:
    """Runs of about equal size. The last is open, since a file may be read more than once."""
    offsets = [0, *accumulate(size + 1 for size in sizes)]
    tasks = task_count(offsets[-1], slots)
    cuts = {bisect_left(offsets, offsets[-1] * task // tasks) for task in range(tasks + 1)}
    cuts |= {at + side for at in pieces for side in (0, 1)}
    partitions = []
    for start, stop in pairwise(sorted(cuts) if sizes else [0, 0]):
        whole = FileRange(start, stop if stop < len(sizes) else None, sum(sizes[start:stop]))
        partitions += [
            FileRange(start, stop, each.size, each) for each in pieces.get(start, ())
        ] or [whole]
    return partitions


def partition_count(size: int, partitions: int, slots: int) -> int:
    """As many as there are tasks, unless each request would then fetch too little."""
    return min(task_count(size, slots), max(_FEW_PARTITIONS, size // (partitions * _RANGE_BYTES)))


class ShardRun(NamedTuple):
    """Consecutive shards that start in one partition, and those that hold their records."""

    partitions: range
    skip: int
    lengths: list[int]
    first_record: int


def divide_shards(lengths: Sequence[int], counts: Sequence[int]) -> Iterator[ShardRun]:
    """However many shards there are, no partition is read by more than two tasks."""
    partition_starts = [0, *accumulate(counts)][:-1]
    shards = zip([0, *accumulate(lengths)], lengths, strict=False)
    for first, group in groupby(shards, lambda shard: bisect_right(partition_starts, shard[0]) - 1):
        starts, own = zip(*group, strict=True)
        stop = bisect_left(partition_starts, starts[-1] + own[-1])
        yield ShardRun(
            range(first, stop), starts[0] - partition_starts[first], list(own), starts[0]
        )
