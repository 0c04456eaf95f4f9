"""Regroups keyed rows. On one machine that is the external sort."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from dscli.batch.batches import Batches, MixedBatches
from dscli.batch.sorting import sorted_by_key
from dscli.kernel import strip_keys
from dscli.nodes.positions import Positions
from dscli.nodes.store import Store
from dscli.nodes.stream import NO_FIELDS, PASSED_ON, Node, Paths, Stream, Task, Work, merged


@dataclass(eq=False)
class Partitioning(Node):
    """How an exchange's output is cut, which matters only where there are several partitions.

    - hash: evenly, by the first 8 bytes of the keys, which are uniform.
    - range: where a sample of the input's keys tells. Equal keys may be divided.
    - key: likewise, but equal keys stay together.
    - home: as the input is, by keys that are its positions: exact if it `needs` those, or spaced.
    - part: as the input is, once for each part of a split.
    - one: not at all.
    """

    kind: Literal["hash", "range", "key", "home", "part", "one"]


def by(kind: Any, *streams: Stream, positions: Positions | None = None) -> Partitioning:
    return Partitioning(streams, kind, fields=NO_FIELDS, needs=(positions,) if positions else ())


@dataclass(eq=False)
class Exchange(Node):
    """Its partitions, one after another, are all its input sorted stably by key."""

    strips: bool
    """It takes the keys off."""
    sorts_at_once: int
    """So many divide the memory."""

    def execute(self, task: Task) -> Batches:
        settings = self.inputs[0].settings
        memory = max(1, settings.memory // self.sorts_at_once)
        with (
            self.inputs[0].open(task) as batches,
            closing(sorted_by_key(batches, settings, memory)) as in_order,
        ):
            yield from map(strip_keys, in_order) if self.strips else in_order


def exchanged(
    keyed: Stream, partitioning: Partitioning, *, strips: bool = False, sorts_at_once: int = 1
) -> Stream:
    node = Exchange((keyed,), strips, sorts_at_once, fields=PASSED_ON, needs=(partitioning,))
    return keyed.derive(node, count=keyed.count)


@dataclass(eq=False)
class AdaptiveExchange(Node):
    """An operation's exchanges, and a shortcut past them for as long as its state fits in memory.

    The shortcut needs all of its first input in one partition, unless the other is a `Broadcast`.
    """

    exchanges: Callable[..., Stream]
    """From the inputs, the result for any size and any number of partitions."""
    in_memory: Work | None
    """It hands what does not fit to the `exchanges`, by way of `run_here`."""

    def execute(self, task: Task) -> MixedBatches:
        if self.in_memory:
            return self.in_memory(task, *self.inputs)
        return run_here(self.exchanges(*self.inputs), task, self.inputs)


def adaptive(
    streams: Sequence[Stream],
    exchanges: Callable[..., Stream],
    in_memory: Work | None,
    fields: Paths,
    needs: Iterable[Node] = (),
    **changes: Any,
) -> Stream:
    node = AdaptiveExchange(tuple(streams), exchanges, in_memory, fields=fields, needs=tuple(needs))
    return merged(streams, node, **changes) if streams[1:] else streams[0].derive(node, **changes)


def run_here(stream: Stream, task: Task, inputs: Sequence[Stream] = ()) -> MixedBatches:
    """The one pass over nodes that were made for it, above these `inputs`."""
    try:
        yield from stream.mixed_batches(task)
    finally:
        for node in stream.node.walk({each.node for each in inputs}.__contains__):
            if isinstance(node, Store):
                node.forget()


@dataclass(eq=False)
class Broadcast(Node):
    """Every task of a node above may read all of it. That is always its first epoch."""

    def execute(self, task: Task) -> MixedBatches:
        return self.inputs[0].mixed_batches(Task(replay=task.replay))


def broadcast(stream: Stream) -> Stream:
    return stream.derive(Broadcast((stream,), fields=PASSED_ON, one_to_one=True))
