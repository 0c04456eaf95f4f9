"""The nodes that store rows between passes.

For an exchange, each partition is sorted, and all are cut at the same bounds. The pieces between
two bounds are then one new partition.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

from dscli.batch.batches import MixedBatches
from dscli.batch.sorting import sorted_by_key
from dscli.execution.cluster.division import Division, EitherDivision, Own, Stage, passing_on
from dscli.execution.cluster.files import Partitions
from dscli.execution.cluster.passes import Passes, offering
from dscli.execution.cluster.sizing import partition_count
from dscli.kernel import Rows, key_at, strip_keys
from dscli.nodes.exchange import Broadcast, Exchange, Partitioning
from dscli.nodes.positions import SPACING
from dscli.nodes.stream import Task
from dscli.nodes.unions import Repeat

Bound: TypeAlias = tuple[bytes, int]
"""A partition's first key, and the first of the old partitions whose rows of just that it gets."""
_SAMPLES = 128  # at most, from each partition
_LONGEST_BOUND = 1024


class ExchangeDivision(Stage[Exchange]):
    def _bounds(self, epoch: int) -> Sequence[Bound]:
        """The start of every partition but the first."""
        (node,) = self.node.needs
        return self.runner.known(node, "bounds", epoch, partial(_bounds, self.runner, node, epoch))

    def scatter(self, epoch: int) -> Partitions:
        self.first.prepare(epoch)
        return self.from_each_input_partition(epoch, len(self._bounds(epoch)) + 1)

    def cut(self, task: Task) -> Iterator[tuple[int, Rows]]:
        keyed, bounds = self.node.inputs[0], self._bounds(task.epoch)

        def partition_at(rows: Rows, at: int) -> int:
            return bisect_right(bounds, (key_at(rows, at), task.partition))

        with keyed.open(task) as batches, closing(sorted_by_key(batches, keyed.settings)) as ranked:
            for rows in ranked:
                while rows:
                    number = partition_at(rows, 0)
                    stop = bisect_right(range(len(rows)), number, key=partial(partition_at, rows))
                    yield number, rows[:stop]
                    rows = rows[stop:]

    def partition(self, task: Task, number: int) -> MixedBatches:
        with closing(self.stored(task.epoch).gather(number, self.node.inputs[0].settings)) as rows:
            yield from map(strip_keys, rows) if self.node.strips else rows


def _bounds(runner: Passes, node: Any, epoch: int) -> list[Bound]:
    assert isinstance(node, Partitioning)
    (own := Division(runner, node)).prepare(epoch)
    sizes = [size for each in node.inputs for size in own.of(each).sizes(epoch)]
    if node.kind == "hash":
        count = partition_count(sum(sizes), len(sizes), runner.client.slots)
        return [(((at << 64) // count).to_bytes(8, "big"), 0) for at in range(1, count)]
    if node.kind == "home":
        exact: Any = node.needs and node.needs[0]
        starts = exact.value(Task(epoch))[:-1] if exact else range(0, len(sizes) * SPACING, SPACING)
        return [(start.to_bytes(8, "big"), 0) for start in starts[1:]]
    if node.kind == "part":
        parts = range(len(node.inputs[0].parts))
        return [(part.to_bytes(8, "big"), at) for part in parts for at in range(len(sizes))][1:]
    if node.kind == "one":
        return []
    samples = runner.over_partitions("sample", node, _sample, offering(epoch))
    weighed = sorted(
        ((key, at * (node.kind == "range")), stride)
        for at, (keys, stride) in enumerate(samples)
        for key in keys
    )
    ends = list(accumulate(stride for _, stride in weighed))
    count = partition_count(ends[-1] if ends else 0, len(sizes), runner.client.slots)
    places = (bisect_left(ends, ends[-1] * n // count) for n in range(1, count * bool(ends)))
    return sorted({weighed[at][0] for at in places})


def _sample(runner: Passes, node: Partitioning, task: Task) -> tuple[list[bytes], int]:
    """A key for every so many bytes of rows."""
    keys: list[bytes] = []
    stride, size = 1, 0
    for rows in filter(None, node.inputs[0].batches(task)):
        start, size = size, size + rows.footprint
        while size > stride * _SAMPLES:
            keys, stride = keys[::2], 2 * stride
        for offset in range(len(keys) * stride, size, stride):
            at = (offset - start) * len(rows) // (size - start)
            keys.append(key_at(rows, at)[:_LONGEST_BOUND])
    return keys, stride


class CopyDivision(Stage[Own]):
    """The same partitions as its input."""

    def scatter(self, epoch: int) -> Partitions:
        self.first.prepare(epoch)
        return self.from_each_input_partition(epoch, len(self.first.sizes(epoch)))

    def cut(self, task: Task) -> Iterator[tuple[int, Rows]]:
        with self.node.inputs[0].open(task) as batches:
            yield from ((task.partition or 0, rows) for rows in batches if rows)


class BroadcastDivision(CopyDivision[Broadcast]):
    def stored(self, epoch: int) -> Partitions:
        return super().stored(0)


class StoreDivision(EitherDivision):
    """It is as its input, unless that is worth a pass that stores it."""

    def chosen(self, epoch: int) -> Division[Any]:
        runner, node = self.runner, self.node
        is_stored = runner.key(node, "partitions", epoch) in runner.values
        if not is_stored and runner.is_client and runner.rereads:
            own = node.walk(lambda each: each.operation != node.operation)
            is_kept_below = any(isinstance(each, Exchange | Repeat) for each in own)
            is_stored = not is_kept_below and (runner.client.can_store or runner.is_lowered)
        return CopyDivision(runner, node) if is_stored else passing_on(runner, node.inputs[0])

    def cut(self, task: Task) -> Iterator[tuple[int, Rows]]:
        return CopyDivision(self.runner, self.node).cut(task)
