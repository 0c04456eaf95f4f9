"""The records of one step of a Loader, as the leaf of a plan."""

from dataclasses import dataclass

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.loading.schedule import part_of_batch
from dscli.loading.scheduling import Order, scheduled
from dscli.nodes.stream import Stream, Task
from dscli.operations.base import Operation
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.runtime.errors import require_count

_PORTION = 64


@dataclass(frozen=True)
class Replay(Operation):
    data: Plan
    order: Order
    step: int
    rank: tuple[int, int]
    cache: str | None

    def build(self) -> Stream:
        require_count("--step", self.step)
        part = part_of_batch(self.order.global_batch_size, *self.rank, self.order.remainder)
        stream = build(self.data)

        def source(task: Task) -> Batches:
            records, schedule = scheduled(self.data, stream, self.cache, None, self.order)
            if self.order.shuffle:
                records.require_reordering("shuffling", "use --no-shuffle")
            draws = schedule.draws(range(self.step, self.step + 1), part, self.data.is_random)
            for start in range(0, len(part), _PORTION):
                yield records.drawn(draws.part(slice(start, start + _PORTION)))

        return stream.with_source(source, codec=VALUES, count=len(part), ordered=False, live=False)
