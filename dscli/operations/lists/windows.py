"""Collects records with equal keys, in the order of tf.data's group_by_window."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, coalesced, rows_before_error, until_empty
from dscli.batch.sorting import sorted_by_key
from dscli.kernel import Rows, release_freed_memory
from dscli.nodes.stream import Epoch, Stream
from dscli.runtime.settings import Settings


@dataclass(frozen=True)
class Windows:
    size: int | None = None
    drop_remainder: bool = False
    size_by_key: dict[bytes, int] = field(default_factory=dict)
    ascending: bool = True
    """What is left at the end comes in order of key, instead of first seen first."""
    unless_not_integer: str = ""
    """The path of a key that must always be an integer for that."""

    def grouper(self) -> kernel.Grouper:
        return kernel.Grouper(
            self.size or 0, self.size_by_key, self.unless_not_integer, self.ascending
        )

    def joined(self, parts: Iterable[Rows], is_ascending: Callable[[], bool]) -> Batches:
        """Parts in order of key become bundles, keyed by their order in a run in memory."""
        joiner = None
        for rows in parts:
            # Only now, after the last key, is it known whether all are integers.
            joiner = joiner or kernel.PartJoiner(
                self.size or 0, self.size_by_key, is_ascending(), self.drop_remainder
            )
            yield joiner.add(rows)
        if joiner:
            yield joiner.finish()


def collect(keyed_values: Stream, windows: Windows) -> Stream:
    """Bundles of the values that share a key."""
    if keyed_values.shares:
        return replace(_collect_on_cluster(keyed_values, windows), ordered=False)

    def source(epoch: Epoch) -> Batches:
        with keyed_values.open(epoch) as batches:
            yield from coalesced(_collect(batches, windows, keyed_values))

    return keyed_values.derive(source, ordered=False)


def _collect(batches: Batches, windows: Windows, stream: Stream) -> Batches:
    grouper = windows.grouper()
    for rows in batches:
        yield from rows_before_error(grouper.add, rows) if rows else [PAUSE]
        if grouper.held > stream.settings.memory // 2:
            stream.require_finite("group, with more open windows than --memory holds,")
            yield from _collect_on_disk(grouper, batches, windows, stream.settings)
            return
    if not windows.drop_remainder:
        yield from until_empty(grouper.take_leftovers)


def _collect_on_disk(
    grouper: kernel.Grouper, rest: Iterable[Rows], windows: Windows, settings: Settings
) -> Batches:
    """Sorts by key to form the groups, and again to put them in the order of a run in memory."""

    def parts() -> Batches:
        yield from until_empty(grouper.take_parts)
        release_freed_memory()
        yield from map(grouper.make_parts, rest)

    half = settings.memory // 2 + 1
    groups = windows.joined(sorted_by_key(parts(), settings, half), lambda: grouper.ascending)
    yield from map(kernel.strip_keys, sorted_by_key(groups, settings, half))


def _collect_on_cluster(keyed_values: Stream, windows: Windows) -> Stream:
    """The same two sorts, as exchanges."""
    from dscli.nodes.exchanges import by_range
    from dscli.nodes.positions import each_share, spaced_starts
    from dscli.nodes.shares import cluster_of, number_of
    from dscli.operations.lists.whole_windows import by_whole_windows

    starts = spaced_starts(keyed_values)
    ascending = cluster_of(keyed_values).total(keyed_values, all)

    def parts(epoch: Epoch) -> Batches:
        grouper = windows.grouper()
        grouper.position = starts()[number_of(epoch)]
        with keyed_values.open(epoch) as batches:
            yield from map(grouper.make_parts, batches)
        ascending.add(epoch, grouper.ascending)

    by_key = by_range(keyed_values.derive(parts), together=not windows.size)
    join = partial(windows.joined, is_ascending=ascending.value)
    if size := windows.size:
        groups = by_whole_windows(
            by_key,
            lambda key: windows.size_by_key.get(key, size),
            join,
            lambda: not ascending.value(),
        )
    else:
        groups = each_share(by_key, join)
    return by_range(groups, together=True).map(kernel.strip_keys)
