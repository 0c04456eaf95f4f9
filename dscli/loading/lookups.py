"""Runs nodes that give one record for each on the records that were looked up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, packed
from dscli.batch.steps import Step, fused, on_rows
from dscli.kernel import Rows
from dscli.nodes.fields import RequireFields
from dscli.nodes.numbering import Enumerate
from dscli.nodes.randomness import FIRST_LAP, Lap
from dscli.nodes.store import Store, rest_of
from dscli.nodes.stream import Map, Node, PerPartition, Stream, Task
from dscli.nodes.unions import Concat
from dscli.nodes.watch import Watch
from dscli.runtime.settings import BATCH_BYTES
from dscli.storage.spans import Array

Fetch = Callable[[Array], Rows]
"""The rows with these numbers, in that order. They are int64, and there is at least one."""


class FetchInLap(Protocol):
    """A `Fetch` that may run random operations."""

    def __call__(self, ids: Array, /, lap: Lap = FIRST_LAP) -> Rows: ...


def in_any_lap(fetch: Fetch) -> FetchInLap:
    return lambda ids, lap=FIRST_LAP: fetch(ids)


class Lookup(NamedTuple):
    fetch: FetchInLap
    size: int


def _from_the_start(stream: Stream) -> Batches:
    return stream.batches(Task(replay=True))


def lookup_of(
    stream: Stream,
    given: Mapping[object, Lookup],
    start_of: Callable[[Stream], Batches] = _from_the_start,
) -> Lookup:
    """`given` has one for each node that the stream starts from, by its key."""
    node, steps, watches = stream.node, list[Step](), list[Watch]()
    while node.key not in given and isinstance(node, Map | Watch | RequireFields | Store):
        if isinstance(node, Map):
            steps.insert(0, on_rows(node.step))
        # A lookup may start anywhere, so a mere check is made only where the start is cheap.
        elif isinstance(node, Watch) and (node.inputs[0].runs or not node.only_checks):
            watches.insert(0, node)
        node = node.inputs[0].node
    fetch, size = given.get(node.key) or _of_inputs(
        node, [lookup_of(each, given, start_of) for each in node.inputs]
    )
    steps = list(map(on_rows, fused(steps)))

    @cache
    def look_ahead() -> None:
        for watch in watches:
            watch.look_ahead(start_of(watch.inputs[0]))

    def looked_up(ids: Array, lap: Lap = FIRST_LAP) -> Rows:
        look_ahead()
        return reduce(lambda rows, step: step(rows), steps, fetch(ids, lap))

    return Lookup(looked_up if steps or watches else fetch, size)


def function_of(stream: Stream, start: Stream) -> Step:
    """What the nodes above `start` make of some of its rows."""
    same: Any = Lookup(in_any_lap(lambda rows: cast(Rows, rows)), 0)  # they stand for their ids
    return cast(Step, lookup_of(stream, {start.node.key: same}).fetch)


def _of_inputs(node: Node, inputs: Sequence[Lookup]) -> Lookup:
    if isinstance(node, Concat):
        return end_to_end(inputs)
    if isinstance(node, Enumerate):
        step, (below, size) = node.step, inputs[0]
        return Lookup(lambda ids, lap=FIRST_LAP: step(below(ids, lap), ids.tobytes()), size)
    assert isinstance(node, PerPartition)

    def fetch(ids: Array, lap: Lap = FIRST_LAP) -> Rows:
        own = map(rest_of, node.inputs, ([each.fetch(ids, lap)] for each in inputs))
        return kernel.join_rows([*packed(node.work(Task(), *own))] or [PAUSE])

    return Lookup(fetch, min(each.size for each in inputs))


def end_to_end(parts: Sequence[Lookup]) -> Lookup:
    starts = np.array([0, *accumulate(each.size for each in parts)], np.int64)

    def fetch(ids: Array, lap: Lap = FIRST_LAP) -> Rows:
        branches = np.searchsorted(starts, ids, "right") - 1
        within, (groups, order) = ids - starts[branches], grouped(branches)
        return restored([parts[each].fetch(within[at], lap) for each, at in groups], order)

    return Lookup(fetch, int(starts[-1]))


def grouped(groups: Array) -> tuple[list[tuple[int, Array | slice]], Array | None]:
    """Each group with the positions of its members, and what puts those back in their order."""
    if (groups == groups[0]).all():
        return [(int(groups[0]), slice(None))], None
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    cuts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(order)]
    members = map(order.__getitem__, map(slice, cuts, cuts[1:]))
    return list(zip(ordered[cuts[:-1]].tolist(), members, strict=True)), np.argsort(order)


def restored(parts: Sequence[Rows], order: Array | None) -> Rows:
    rows = kernel.join_rows(parts)
    return rows if order is None else kernel.take_rows(rows, order.data)


def in_order(fetch: Fetch, count: int) -> Iterator[tuple[int, Rows]]:
    """All rows, in batches that start small, each with the number of its first."""
    start, size = 0, 1
    while start < count:
        rows = fetch(np.arange(start, min(start + size, count), dtype=np.int64))
        yield start, rows
        start, size = start + len(rows), max(1, min(8 * size, size * BATCH_BYTES // rows.footprint))
