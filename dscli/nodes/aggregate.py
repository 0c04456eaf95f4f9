"""Results that are found for each partition, and then merged."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, cast

from dscli.batch.batches import MixedBatches
from dscli.batch.columns import Batch
from dscli.nodes.stream import NO_FIELDS, WHOLE_STREAM, Node, Runner, Stream, Task

Value = TypeVar("Value")
Other = TypeVar("Other")


@dataclass(eq=False)
class Aggregate(Node, Generic[Value]):
    """Partial results must pickle, and so must the value if a node `needs` it."""

    runner: Runner
    work: Callable[..., Any] | None
    """Gets a `Task` and the inputs, and gives a partial result. Without it, those are offered."""
    conclude: Callable[[list[Any]], Value]
    fold: Callable[[Any], Any] | None = None
    """Sees each partial result in turn, and gives what is worth keeping of it."""
    on_demand: bool = False
    """It is not worked out until its value is asked for, by the caller of the run."""
    any_order: bool = False
    """It takes one pass, and the order of the records does not matter to it."""
    verifies: bool = False
    """Nothing may be left unread for it."""
    kept: bool = False
    """Its value is the same in every pass."""
    latest: list[Value] = field(default_factory=list)

    def value(self, task: Task = WHOLE_STREAM, *arguments: Any) -> Value:
        """The `arguments` go to its `work`, after the inputs."""
        return cast(Value, self.runner.value(self, task, arguments))

    def offer(self, task: Task, found: Any) -> None:
        """The partial result of the task's partition, which a pass has found on its way."""
        if task.held_offers is None:
            self.runner.offer(self, task, [found])
        else:
            task.held_offers[self.key] = found

    def counting(self, task: Task, batches: Iterable[Batch]) -> MixedBatches:
        """The same batches. At their end, it is offered the number of records."""
        count = 0
        for batch in batches:
            count += len(batch)
            yield batch
        self.offer(task, count)

    def of_whole(self, task: Task, arguments: tuple[Any, ...]) -> Value:
        if self.latest or not self.work:
            return self.latest[0]
        found = self.work(task, *self.inputs, *arguments)
        value = self.conclude([self.fold(found) if self.fold else found])
        self.latest += [value] * self.kept
        return value

    def then(self, finish: Callable[[Value], Other]) -> "Aggregate[Other]":
        later: Aggregate[Any] = replace(self)
        later.conclude = lambda found: finish(self.conclude(found))
        return later


class StreamedAggregate(Aggregate[Value]):
    """Its inputs are merged results that may not fit in memory, and `conclude` gets those."""

    def value(self, task: Task = WHOLE_STREAM, *arguments: Any) -> Value:
        return self.conclude(list(self.inputs))


def aggregate(
    streams: Iterable[Stream],
    work: Callable[..., Any],
    conclude: Callable[[list[Any]], Value],
    **traits: Any,
) -> Aggregate[Value]:
    """It has the partitions of the first stream."""
    inputs = tuple(streams)
    return Aggregate(inputs, inputs[0].runner, work, conclude, **traits)


def total(stream: Stream, conclude: Callable[[list[Any]], Value]) -> Aggregate[Value]:
    """One that costs no pass: the node that `needs` it makes an offer for each partition.

    A checkpoint keeps the offers of an operation that treats each record alone, as JSON.
    """
    return Aggregate((), stream.runner, None, conclude, fields=NO_FIELDS)
