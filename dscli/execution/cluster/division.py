"""How a node's records are spread over partitions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, cast

from dscli.batch.batches import MixedBatches
from dscli.execution.cluster.files import Partitions, Scattered, scatter
from dscli.execution.cluster.passes import Passes, offering
from dscli.kernel import Rows
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.stream import Node, Stream, Task
from dscli.nodes.unions import Concat

Own = TypeVar("Own", bound=Node)


class Division(Generic[Own]):
    """Unless a subclass says otherwise, a node has the partitions of its first input."""

    def __init__(self, runner: Passes, node: Own) -> None:
        self.runner, self.node = runner, node

    def of(self, stream: Stream) -> "Division[Any]":
        return cast(Division[Any], self.runner.division(stream.node))

    @property
    def first(self) -> "Division[Any]":
        return self.of(self.node.inputs[0])

    @property
    def _aggregates(self) -> list[Aggregate[Any]]:
        return [each for each in self.node.needs if isinstance(each, Aggregate)]

    def prepare(self, epoch: int) -> None:
        """On the client: has the passes made after which any partition can be read anywhere."""
        for stream in self.node.inputs:
            self.of(stream).prepare(epoch)
        for each in self._aggregates:
            if each.work and not each.on_demand:
                each.value(Task(epoch))

    def sizes(self, epoch: int) -> Sequence[int]:
        """About how many bytes each partition has."""
        return self.first.sizes(epoch)

    def counts(self, epoch: int) -> Sequence[int] | None:
        """The records of each, if no pass is needed: to count them, or for what it offers."""
        offers = any(not each.work for each in self._aggregates)
        return self.first.counts(epoch) if self.node.one_to_one and not offers else None

    def partition(self, task: Task, number: int) -> MixedBatches:
        return self.node.execute(task)

    def whole(self, task: Task) -> MixedBatches:
        """For a look at the first records, and for what every task reads."""
        has_passes = any(each.work and not each.on_demand for each in self._aggregates)
        if has_passes or self.node.inputs[1:]:
            return self.in_turn(task)
        return self.node.execute(task)

    def in_turn(self, task: Task) -> MixedBatches:
        self.prepare(task.epoch)
        for number in range(len(self.sizes(task.epoch))):
            yield from self.partition(task._replace(partition=number, offers=None), number)


class Stage(Division[Own]):
    """A pass stores its partitions in files, so what lies beneath it is not read again."""

    def cut(self, task: Task) -> Iterator[tuple[int, Rows]]:
        """On a worker: the rows that the task stores, in the order of their partitions."""
        raise NotImplementedError

    def scatter(self, epoch: int) -> Partitions:
        raise NotImplementedError

    def job(self) -> Any:
        client = self.runner.client
        return partial(_scatter, client.scratch(client.tmp(self.node.operation)))

    def stored(self, epoch: int) -> Partitions:
        return self.runner.known(self.node, "partitions", epoch, partial(self.scatter, epoch))

    def from_each_input_partition(self, epoch: int, count: int) -> Partitions:
        files = self.runner.over_partitions("scatter", self.node, self.job(), offering(epoch))
        return Partitions(files, count)

    def prepare(self, epoch: int) -> None:
        self.stored(epoch)

    def sizes(self, epoch: int) -> Sequence[int]:
        return self.stored(epoch).sizes

    def counts(self, epoch: int) -> Sequence[int] | None:
        return self.stored(epoch).counts

    def partition(self, task: Task, number: int) -> MixedBatches:
        return self.stored(task.epoch).gather(number, self.node.inputs[0].settings)

    def whole(self, task: Task) -> MixedBatches:
        return self.in_turn(task)


def _scatter(folder: str, runner: Passes, node: Node, task: Task) -> Scattered:
    cuts: Iterable[tuple[int, Rows]] = runner.division(node).cut(task)
    with closing(each for each in cuts) as own:
        return scatter(own, folder)


@dataclass(eq=False)
class Either(Node):
    """Two ways to make the same records: the first if the `condition` turns out to hold."""

    condition: Any
    """The client calls it with the epoch."""

    def execute(self, task: Task) -> MixedBatches:
        return self.inputs[1].mixed_batches(task)


def passing_on(runner: Passes, stream: Stream) -> Division[Any]:
    """For a node that gives just what one of its inputs gives."""
    return Division(runner, Concat((stream,), one_to_one=True))


class EitherDivision(Division[Any]):
    def chosen(self, epoch: int) -> Division[Any]:
        holds = self.runner.known(self.node, "choice", epoch, partial(self.node.condition, epoch))
        return passing_on(self.runner, self.node.inputs[not holds])

    def prepare(self, epoch: int) -> None:
        self.chosen(epoch).prepare(epoch)

    def sizes(self, epoch: int) -> Sequence[int]:
        return self.chosen(epoch).sizes(epoch)

    def counts(self, epoch: int) -> Sequence[int] | None:
        return self.chosen(epoch).counts(epoch)

    def partition(self, task: Task, number: int) -> MixedBatches:
        return self.chosen(task.epoch).partition(task, number)

    def whole(self, task: Task) -> MixedBatches:
        return self.chosen(task.epoch).whole(task)
