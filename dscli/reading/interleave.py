"""tf.data's interleave, in its exact order."""

from collections.abc import Iterator
from contextlib import closing

from dscli.batch.batches import PAUSE, MixedBatches
from dscli.batch.columns import as_rows
from dscli.kernel import Gatherer
from dscli.reading.prefetch import ReadAhead
from dscli.runtime.settings import BATCH_BYTES

Reader = MixedBatches | ReadAhead


def interleave(readers: Iterator[Reader], cycle: int, block: int) -> MixedBatches:
    if cycle == 1:
        for reader in readers:
            with closing(reader):
                yield from reader
        return
    gatherer = Gatherer(cycle, block)
    slots: dict[int, Reader] = {}
    retired = 0
    try:
        while retired < cycle:
            rows, slot = gatherer.gather(BATCH_BYTES)
            if rows:
                yield rows
            if slot is None:
                continue
            if slot not in slots and (opened := next(readers, None)):
                slots[slot] = opened
            if slot not in slots:
                gatherer.retire()
                retired += 1
            elif (supplied := next(slots[slot], None)) is None:
                slots.pop(slot).close()
                gatherer.end_visit()
            elif supplied:
                gatherer.supply(as_rows(supplied))
            else:
                yield PAUSE
    finally:
        for reader in slots.values():
            reader.close()
