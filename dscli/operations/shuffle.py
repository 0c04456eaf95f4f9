"""A uniform permutation of any size, or TensorFlow's shuffle through a buffer."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from dscli.batch.batches import Batches, until_empty
from dscli.batch.seeds import shuffle_seeds
from dscli.kernel import Buffer, Rows, ShuffleBuffer, add_shuffle_keys, rank_positions
from dscli.nodes.positions import Positions, positioned
from dscli.nodes.reordering import reordered
from dscli.nodes.stream import PASSED_ON, Stream, Task
from dscli.operations.base import SEED, Operation, Scope
from dscli.runtime.errors import require_positive
from dscli.runtime.options import option


@dataclass(frozen=True)
class Shuffle(Operation):
    """Puts the records in a uniformly random order.

    The order depends only on the seed, the epoch and the number of records, so two
    files of equal length stay aligned.

    Example:
        dscli shuffle all.tfrecord --seed 1 --shards 8 -o shuffled.tfrecord

    Memory: holds records up to --memory, then spills to --tmp. With --buffer, K records.
    """

    seed: Annotated[int, SEED] = 0
    buffer: Annotated[
        int | None, option("--buffer K", "Shuffle as tf.data does, with a buffer of K records.")
    ] = None

    reorders = True
    varies = True
    fields = ()

    @property
    def scope(self) -> Scope:
        return Scope.EXCHANGE if self.buffer is None else Scope.STREAM

    @property
    def obstacle(self) -> str | None:
        buffered = "shuffle --buffer, in which each record's place depends on all before it"
        return None if self.buffer is None else buffered

    def build(self, stream: Stream) -> Stream:
        require_positive("--buffer", self.buffer)
        if self.buffer is not None:
            work = partial(self._buffered, self.buffer)
            return stream.per_partition(work, fields=PASSED_ON, count=stream.count)
        stream.require_finite("shuffle without --buffer")
        seed, reshuffles = self.seed % 2**64, stream.reshuffles

        def ranked(task: Task, rows: Rows, position: int) -> Rows:
            return add_shuffle_keys(rows, seed, task.epoch * reshuffles, position)

        def order(task: Task, count: int) -> Buffer:
            """The ranks are distinct, and can be undone."""
            import numpy as np

            numbers = np.arange(count, dtype=np.uint64)
            rank_positions(numbers.data, seed, task.epoch * reshuffles, back=False)
            numbers.sort()
            rank_positions(numbers.data, seed, task.epoch * reshuffles, back=True)
            return numbers.data

        def with_keys(stream: Stream) -> Stream:
            return positioned(stream, Positions.of(stream), ranked)

        return reordered(stream, with_keys, (), "hash", order)

    def _buffered(self, size: int, task: Task, stream: Stream) -> Batches:
        queue = ShuffleBuffer(size, *shuffle_seeds(self.seed, task.epoch, stream.reshuffles))
        with stream.open(task) as batches:
            for rows in batches:
                if (ready := queue.add(rows)) or not rows:
                    yield ready
        yield from until_empty(queue.drain)
