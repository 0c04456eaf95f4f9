"""The partitions of inputs that follow each other, and of epochs that do."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from dscli.batch.batches import MixedBatches
from dscli.execution.cluster.division import Division
from dscli.execution.cluster.sizing import partition_count
from dscli.nodes.stream import Task
from dscli.nodes.unions import Concat, Repeat


class ConcatDivision(Division[Concat]):
    def sizes(self, epoch: int) -> Sequence[int]:
        return [size for each in self.node.inputs for size in self.of(each).sizes(epoch)]

    def counts(self, epoch: int) -> Sequence[int] | None:
        every = [self.of(each).counts(epoch) for each in self.node.inputs]
        return None if None in every else [count for each in every for count in each or ()]

    def partition(self, task: Task, number: int) -> MixedBatches:
        for stream in self.node.inputs:
            if 0 <= number < (width := len(self.of(stream).sizes(task.epoch))):
                yield from stream.mixed_batches(task._replace(partition=number))
            number -= width

    def whole(self, task: Task) -> MixedBatches:
        return self.node.execute(task)


class _Rounds(NamedTuple):
    one: list[tuple[int, int]]
    """The epochs and partitions of one round. There are several if all epochs are alike."""
    cuts: list[int]
    """Each new partition is a run of those."""
    counts: list[int]
    sizes: list[int]


class RepeatDivision(Division[Repeat]):
    def _rounds(self, epoch: int) -> _Rounds:
        return self.runner.known(self.node, "rounds", epoch, partial(self._divide, epoch))

    def _divide(self, epoch: int) -> _Rounds:
        times, positions = self.node.times or 0, list[Any](self.node.needs)[0]
        epochs = range(epoch * times, (epoch + 1) * times)
        epochs, rounds = (
            (epochs, 1) if self.runner.plan_of(self.node).varies else (epochs[:1], times)
        )
        one, counts, sizes = list[tuple[int, int]](), list[int](), list[int]()
        for number in epochs:
            self.first.prepare(number)
            if not (starts := positions.value(Task(number)))[-1]:
                break  # as on one machine, an empty epoch is the last
            one += ((number, at) for at in range(len(starts) - 1))
            counts += (stop - start for start, stop in pairwise(starts))
            sizes += self.first.sizes(number)
        total = len(one) * rounds
        runs = max(1, min(total, partition_count(sum(sizes) * rounds, 1, self.runner.client.slots)))
        cuts = [total * run // runs for run in range(runs + 1)]

        def summed(numbers: list[int]) -> list[int]:
            places = (divmod(cut, len(numbers) or 1) for cut in cuts)
            ends = [done * sum(numbers) + sum(numbers[:rest]) for done, rest in places]
            return [stop - start for start, stop in pairwise(ends)]

        return _Rounds(one, cuts, summed(counts), summed(sizes))

    def prepare(self, epoch: int) -> None:
        self._rounds(epoch)

    def sizes(self, epoch: int) -> Sequence[int]:
        return self._rounds(epoch).sizes

    def counts(self, epoch: int) -> Sequence[int] | None:
        return self._rounds(epoch).counts

    def partition(self, task: Task, number: int) -> MixedBatches:
        one, cuts, _, _ = self._rounds(task.epoch)
        for place in range(cuts[number], cuts[number + 1]):
            epoch, own = one[place % len(one)]
            yield from self.node.inputs[0].mixed_batches(task._replace(epoch=epoch, partition=own))
