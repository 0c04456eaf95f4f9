"""Collects records with equal keys, in the order of tf.data's group_by_window."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dscli import kernel
from dscli.kernel import Rows, release_freed_memory
from dscli.runtime.settings import Settings
from dscli.stream.sorting import sorted_by_key
from dscli.stream.stream import (
    PAUSE,
    Batches,
    Epoch,
    Stream,
    coalesced,
    rows_before_error,
    until_empty,
)


@dataclass(frozen=True)
class Windows:
    size: int | None = None
    drop_remainder: bool = False
    size_by_key: dict[bytes, int] = field(default_factory=dict)
    ascending: bool = True
    """What is left at the end comes in order of key, instead of first seen first."""
    unless_not_integer: str = ""
    """The path of a key that must always be an integer for that."""


def collect(keyed_values: Stream, windows: Windows) -> Stream:
    """Bundles of the values that share a key."""

    def source(epoch: Epoch) -> Batches:
        with keyed_values.open(epoch) as batches:
            yield from coalesced(_collect(batches, windows, keyed_values))

    return keyed_values.derive(source, ordered=False)


def _collect(batches: Batches, windows: Windows, stream: Stream) -> Batches:
    grouper = kernel.Grouper(
        windows.size or 0, windows.size_by_key, windows.unless_not_integer, windows.ascending
    )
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

    def groups() -> Batches:
        joiner = None
        for rows in sorted_by_key(parts(), settings, settings.memory // 2 + 1):
            # Only now, after the last key, is it known whether all are integers.
            joiner = joiner or kernel.PartJoiner(
                windows.size or 0, windows.size_by_key, grouper.ascending, windows.drop_remainder
            )
            yield joiner.add(rows)
        if joiner:
            yield joiner.finish()

    yield from map(kernel.strip_keys, sorted_by_key(groups(), settings, settings.memory // 2 + 1))
