"""Nodes that give the records of several inputs, or of several epochs of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count as counting
from math import inf

from dscli.batch.batches import Batches, MixedBatches, coalesced
from dscli.kernel import Rows, join_rows
from dscli.nodes.stream import PASSED_ON, Node, PerPartition, Stream, Task, merged


class Concat(Node):
    def execute(self, task: Task) -> MixedBatches:
        for stream in self.inputs:
            yield from stream.mixed_batches(task)


def concatenated(streams: Sequence[Stream]) -> Stream:
    """For streams of one codec and type."""
    if len(streams) == 1:
        return streams[0]
    counts = [stream.count for stream in streams]
    count = None if None in counts else sum(filter(None, counts))
    return merged(streams, Concat(tuple(streams), fields=PASSED_ON), count=count)


@dataclass(eq=False)
class Interleave(PerPartition):
    """Its work takes turns among whole inputs, each in its order, and never looks at a record."""

    numbers: Sequence[int]
    """Of each input among those that the user gave, for messages."""
    by_keys: bool = False
    """The inputs' rows have keys, which its work does look at, and strips."""


@dataclass(eq=False)
class Repeat(Node):
    """Its input again and again, as further epochs, until one is empty."""

    times: int | None
    on_epoch: Callable[[int], None]
    """It is told the length of each."""

    def execute(self, task: Task) -> Batches:
        size = self.inputs[0].settings.batch_bytes(task.width) // 2
        return coalesced(self._epochs(task, size), size)

    def _epochs(self, task: Task, size: int) -> Batches:
        stream, times = self.inputs[0], self.times
        first = task.epoch * (times or 1)
        for number in counting(first) if times is None else range(first, first + times):
            records, room = 0, size // 2 if stream.steady else -1
            small = []
            for rows in stream.batches(Task(number, True, True, task.width)):
                records, room = records + len(rows), room - rows.footprint
                if rows and room >= 0:
                    small.append(rows.copy())
                yield rows
            if not records:
                return
            self.on_epoch(records)
            if room >= 0:
                yield from _copies(join_rows(small), inf if times is None else times - 1, size)
                return


def repeated(
    stream: Stream, times: int | None, on_epoch: Callable[[int], None] = lambda records: None
) -> Stream:
    """None is for ever."""
    if times == 1 or (stream.endless and times != 0):
        return stream
    node = Repeat((stream,), times, on_epoch, fields=PASSED_ON)
    if times == 0 or stream.count == 0:
        return stream.derive(node, count=0, endless=False)
    if times is None:
        return stream.derive(node, endless=True, loop=stream)
    return stream.derive(node, count=stream.count and stream.count * times)


def _copies(rows: Rows, times: float, size: int) -> Batches:
    """Small `rows` so many times, in batches that double up to `size` bytes."""
    copies = 1
    while times:
        if 2 * copies <= times and 2 * rows.footprint <= size:
            rows, copies = join_rows([rows, rows]).copy(), 2 * copies
        given = int(min(copies, times))
        yield rows[: len(rows) // copies * given]
        times -= given
