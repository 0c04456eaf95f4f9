"""The records of one step of a Loader, as the leaf of a plan."""

from dscli.executors.local import build
from dscli.loading.schedule import Schedule, part_of_batch
from dscli.loading.source import IndexedSource
from dscli.operations.base import Operation
from dscli.plan.plan import Plan
from dscli.runtime.dataclasses import dataclass
from dscli.runtime.errors import require_count
from dscli.stream.codec import VALUES
from dscli.stream.stream import Batches, Epoch, Stream

_PORTION = 64


@dataclass(frozen=True)
class Replay(Operation):
    data: Plan
    batch: int
    step: int
    seed: int
    rank: tuple[int, int]
    shuffle: bool
    remainder: str
    cache: str | None

    def build(self) -> Stream:
        require_count("--step", self.step)
        part = part_of_batch(self.batch, *self.rank, self.remainder)
        stream = build(self.data)
        records = IndexedSource(self.data, stream, self.cache)
        schedule = Schedule(len(records), self.batch, self.seed, self.shuffle, self.remainder)
        if self.shuffle:
            records.require_shuffling("--no-shuffle")

        def source(epoch: Epoch) -> Batches:
            for start in range(0, len(part), _PORTION):
                step = range(self.step, self.step + 1)
                yield records.rows(schedule.indexes(step, part[start : start + _PORTION]))

        return stream.derive(source, codec=VALUES, count=len(part), ordered=False, live=False)
