"""A uniform permutation of any size, or TensorFlow's shuffle through a buffer."""

from contextlib import closing

from dscli.kernel import Rows, ShuffleBuffer, add_shuffle_keys
from dscli.runtime.errors import require_positive
from dscli.stream.seeds import shuffle_seeds
from dscli.stream.sorting import map_positioned, sorted_rows
from dscli.stream.stream import Batches, Epoch, Stream, until_empty


def shuffle(stream: Stream, seed: int = 0, buffer: int | None = None) -> Stream:
    require_positive("--buffer", buffer)
    if buffer is None:
        stream.require_finite("shuffle without --buffer")
    stream = stream.reordered("shuffle")

    def whole(epoch: Epoch) -> Batches:
        number = epoch.number if stream.reshuffles else 0

        def add_keys(rows: Rows, position: int) -> Rows:
            return add_shuffle_keys(rows, seed % 2**64, number, position)

        with (
            stream.open(epoch) as batches,
            closing(map_positioned(add_keys, batches, stream.settings)) as keyed,
        ):
            yield from sorted_rows(keyed, stream.settings)

    def buffered(epoch: Epoch) -> Batches:
        assert buffer
        queue = ShuffleBuffer(buffer, *shuffle_seeds(seed, epoch.number, stream.reshuffles))
        with stream.open(epoch) as batches:
            for rows in batches:
                if (ready := queue.add(rows)) or not rows:
                    yield ready
        yield from until_empty(queue.drain)

    return stream.derive(whole if buffer is None else buffered, count=stream.count)
