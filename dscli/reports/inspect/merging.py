"""The samples of a stream's partitions, as the one that a single pass would have taken."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from dscli.kernel import unpack_rows
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.stream import Stream, Task
from dscli.reports.inspect.sampling import (
    SHOWN_RECORDS,
    DrawnRecord,
    Sample,
    drawn_positions,
    take_sample,
)
from dscli.runtime.errors import StorageError
from dscli.schema.joining import joined_profile

if TYPE_CHECKING:
    from dscli.reports.statistics.gathering import Gatherer


def sampling(
    stream: Stream, whole: bool, gathers: bool
) -> "Aggregate[tuple[Sample, Gatherer | None]]":
    """If it `gathers`, statistics are made of every value that is read."""

    def new_gatherer() -> "Gatherer | None":
        if not gathers:
            return None
        from dscli.reports.statistics.gathering import Gatherer

        return Gatherer(stream)

    gatherer = new_gatherer()

    def work(task: Task, stream: Stream) -> tuple[Sample, bytes]:
        own = new_gatherer()
        sample = take_sample(stream, whole, own.observe if own else None, task)
        return sample if sample.drawn else replace(sample, first=[]), own.saved() if own else b""

    def fold(found: tuple[Sample, bytes]) -> Sample:
        if gatherer:
            gatherer.merge(found[1])
        return found[0]

    def join(samples: list[Sample]) -> "tuple[Sample, Gatherer | None]":
        if samples[0].drawn or not any(each.profile.count for each in samples):
            return samples[0], gatherer
        profile = reduce(joined_profile, (each.profile for each in samples))
        row_bytes, first = sum(each.row_bytes for each in samples), range(SHOWN_RECORDS)
        drawn = drawn_positions(profile.count, row_bytes)
        starts = [0, *accumulate(each.profile.count for each in samples)]
        wanted = sorted({*first[: profile.count], *drawn})
        rows = dict(zip(wanted, map(unpack_rows, fetch.value(Task(), starts, wanted)), strict=True))
        return Sample(
            profile,
            None,
            row_bytes,
            sum((each.by_source for each in samples), Counter()),
            [rows[position] for position in first[: profile.count]],
            [DrawnRecord(position, rows[position]) for position in drawn],
        ), gatherer

    fetch = aggregate([stream], _fetch, lambda found: [*chain(*found)], on_demand=True)
    return aggregate([stream], work, join, fold=fold, needs=(fetch,))


def _fetch(task: Task, stream: Stream, starts: Sequence[int], wanted: Sequence[int]) -> list[bytes]:
    """The partition's records among those at the `wanted` positions."""
    start, stop = starts[task.partition or 0 :][:2]
    left, found = [position for position in reversed(wanted) if start <= position < stop], []
    with stream.open(task) as batches:
        while left:
            if (rows := next(batches, None)) is None:
                raise StorageError("the inputs changed while they were being read")
            while left and (at := left[-1] - start) < len(rows):
                found.append(bytes(rows[at : at + 1].packed()))
                left.pop()
            start += len(rows)
    return found
