"""The records of one step of a Loader, as the leaf of a plan."""

from dataclasses import dataclass

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.loading.mixtures import scheduled
from dscli.loading.schedule import part_of_batch
from dscli.nodes.stream import Stream, Task
from dscli.operations.base import Operation
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.runtime.errors import require_count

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

        def source(task: Task) -> Batches:
            choices = self.batch, self.seed, self.shuffle, self.remainder
            records, schedule = scheduled(self.data, stream, self.cache, None, *choices)
            if self.shuffle:
                records.require_shuffling("--no-shuffle")
            indexes = schedule.indexes(range(self.step, self.step + 1), part)
            for start in range(0, len(part), _PORTION):
                yield records.rows(indexes[start : start + _PORTION])

        return stream.with_source(source, codec=VALUES, count=len(part), ordered=False, live=False)
