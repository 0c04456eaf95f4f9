"""Collects records with equal keys, in the order of tf.data's group_by_window."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from dscli import kernel
from dscli.batch.batches import (
    PAUSE,
    Batches,
    MixedBatches,
    coalesced,
    rows_before_error,
    until_empty,
)
from dscli.kernel import Rows, release_freed_memory
from dscli.nodes.aggregate import total
from dscli.nodes.exchange import adaptive, by, exchanged, run_here
from dscli.nodes.positions import spaced_start
from dscli.nodes.store import rest_of
from dscli.nodes.stream import Paths, Stream, Task
from dscli.nodes.windows import by_whole_windows
from dscli.runtime.settings import BATCH_BYTES


@dataclass(frozen=True)
class Windows:
    size: int | None = None
    drop_remainder: bool = False
    size_by_key: dict[bytes, int] = field(default_factory=dict)
    ascending: bool = True
    """What is left at the end comes in order of key, instead of first seen first."""
    unless_not_integer: str = ""
    """The path of a key that must always be an integer for that."""
    step: int | None = None
    """From the start of one window to that of its key's next, if that is not the size."""

    def grouper(self) -> kernel.Grouper:
        return kernel.Grouper(
            self.size or 0,
            self.size_by_key,
            self.unless_not_integer,
            self.ascending,
            self.step or 0,
        )


def collect(keyed_values: Stream, windows: Windows) -> Stream:
    """Bundles of the values that share a key."""

    def in_memory(task: Task, keyed: Stream) -> MixedBatches:
        return coalesced(_in_memory(windows, task, keyed))

    exchanges = partial(_by_sorting, windows, windows.grouper)
    return adaptive([keyed_values], exchanges, in_memory, Paths(), ordered=False)


def _in_portions(collector: kernel.Grouper | kernel.PartJoiner, rows: Rows) -> Batches:
    """Windows that overlap may be many times as large as the rows that complete them."""
    while rows:
        before = collector.position
        yield from rows_before_error(collector.add, rows, BATCH_BYTES)
        rows = rows[collector.position - before :]


def _in_memory(windows: Windows, task: Task, keyed: Stream) -> MixedBatches:
    grouper = windows.grouper()
    with keyed.open(task) as batches:
        for rows in batches:
            yield from _in_portions(grouper, rows) if rows else [PAUSE]
            if grouper.held > keyed.settings.memory // 2:
                keyed.require_finite("group, with more open windows than --memory holds,")
                rest = _by_sorting(windows, lambda: grouper, rest_of(keyed, batches))
                yield from run_here(rest, task)
                return
    if not windows.drop_remainder:
        yield from until_empty(grouper.take_leftovers)


def _by_sorting(
    windows: Windows, grouper_of: Callable[[], kernel.Grouper], keyed: Stream
) -> Stream:
    """Sorts by key to form the groups, and again to put them in the order of a run in memory."""
    ascending, size = total(keyed, all), windows.size

    def make_parts(task: Task, keyed: Stream) -> Batches:
        grouper = grouper_of()
        grouper.position += spaced_start(task)
        yield from until_empty(grouper.take_parts)
        release_freed_memory()
        with keyed.open(task) as batches:
            yield from map(grouper.make_parts, batches)
        ascending.offer(task, grouper.ascending)

    def join(task: Task, in_order: Batches) -> Batches:
        """Parts in order of key become bundles, keyed by their order in a run in memory."""
        joiner = None
        for rows in in_order:
            # Only now, after the last key, is it known whether all are integers.
            joiner = joiner or kernel.PartJoiner(
                size or 0,
                windows.size_by_key,
                ascending.value(task),
                windows.drop_remainder,
                windows.step or 0,
            )
            yield from _in_portions(joiner, rows)
        if joiner:
            yield from until_empty(joiner.finish)

    parts = keyed.per_partition(make_parts, needs=[ascending])
    shares_keys = size and not windows.step  # partitions can then cut a key between its windows
    by_key = exchanged(parts, by("range" if shares_keys else "key", parts), sorts_at_once=2)
    if size and shares_keys:
        groups = by_whole_windows(
            by_key,
            lambda key: windows.size_by_key.get(key, size),
            join,
            lambda task: not ascending.value(task),
        )
    else:
        groups = by_key.per_partition(lambda task, by_key: join(task, by_key.batches(task)))
    return exchanged(groups, by("key", groups), strips=True, sorts_at_once=2)
