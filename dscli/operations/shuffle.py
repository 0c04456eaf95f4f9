"""A uniform permutation of any size, or TensorFlow's shuffle through a buffer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from dscli.batch.batches import Batches, until_empty
from dscli.batch.seeds import shuffle_seeds
from dscli.kernel import Buffer, Rows, ShuffleBuffer, add_shuffle_keys, rank_positions, strip_keys
from dscli.nodes.reordering import reordered
from dscli.nodes.stream import Epoch, Stream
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
        return (
            None
            if self.buffer is None
            else "shuffle --buffer, in which each record's place depends on all before it"
        )

    def _add_keys(self, epoch: int, rows: Rows, position: int) -> Rows:
        return add_shuffle_keys(rows, self.seed % 2**64, epoch, position)

    def _order(self, epoch: int, count: int) -> Buffer:
        """The positions by their keys, which are distinct and can be undone."""
        import numpy as np

        numbers = np.arange(count, dtype=np.uint64)
        rank_positions(numbers.data, self.seed % 2**64, epoch, back=False)
        numbers.sort()
        rank_positions(numbers.data, self.seed % 2**64, epoch, back=True)
        return numbers.data

    def build(self, stream: Stream) -> Stream:
        require_positive("--buffer", self.buffer)
        if self.buffer is None:
            stream.require_finite("shuffle without --buffer")
        if stream.shares:
            from dscli.nodes.exchanges import by_hash
            from dscli.nodes.positions import counted_starts, positioned

            number = stream.shares.cluster.epoch if stream.reshuffles else 0
            (ranked,) = by_hash(
                positioned(stream, counted_starts(stream), partial(self._add_keys, number))
            )
            return replace(ranked.map(strip_keys), count=stream.count)
        if self.buffer is None:
            varies = stream.reshuffles
            return reordered(
                stream,
                lambda epoch, rows, at: self._add_keys(epoch.number if varies else 0, rows, at),
                lambda epoch, held: self._order(epoch.number if varies else 0, held.count),
            )
        return stream.derive(partial(self._buffered, self.buffer, stream), count=stream.count)

    def _buffered(self, size: int, stream: Stream, epoch: Epoch) -> Batches:
        queue = ShuffleBuffer(size, *shuffle_seeds(self.seed, epoch.number, stream.reshuffles))
        with stream.open(epoch) as batches:
            for rows in batches:
                if (ready := queue.add(rows)) or not rows:
                    yield ready
        yield from until_empty(queue.drain)
