"""A uniform permutation of any size, or TensorFlow's shuffle through a buffer."""

from contextlib import closing
from functools import partial
from typing import Annotated

from dscli.kernel import Rows, ShuffleBuffer, add_shuffle_keys, strip_keys
from dscli.operations.base import SEED, Operation, Scope
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import require_positive
from dscli.runtime.options import option
from dscli.stream.seeds import shuffle_seeds
from dscli.stream.sorting import map_positioned, sorted_rows
from dscli.stream.stream import Batches, Epoch, Stream, until_empty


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

    def build(self, stream: Stream) -> Stream:
        require_positive("--buffer", self.buffer)
        if self.buffer is None:
            stream.require_finite("shuffle without --buffer")
        if stream.shares:
            from dscli.stream.exchanges import by_hash
            from dscli.stream.positions import counted_starts, positioned

            number = stream.shares.cluster.epoch if stream.reshuffles else 0
            (ranked,) = by_hash(
                positioned(stream, counted_starts(stream), partial(self._add_keys, number))
            )
            return replace(ranked.map(strip_keys), count=stream.count)
        source = self._whole if self.buffer is None else partial(self._buffered, self.buffer)
        return stream.derive(lambda epoch: source(stream, epoch), count=stream.count)

    def _whole(self, stream: Stream, epoch: Epoch) -> Batches:
        number = epoch.number if stream.reshuffles else 0
        with stream.open(epoch) as batches:
            keyed = map_positioned(partial(self._add_keys, number), batches, stream.settings)
            with closing(keyed):
                yield from sorted_rows(keyed, stream.settings)

    def _buffered(self, size: int, stream: Stream, epoch: Epoch) -> Batches:
        queue = ShuffleBuffer(size, *shuffle_seeds(self.seed, epoch.number, stream.reshuffles))
        with stream.open(epoch) as batches:
            for rows in batches:
                if (ready := queue.add(rows)) or not rows:
                    yield ready
        yield from until_empty(queue.drain)
