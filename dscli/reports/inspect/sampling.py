"""The one pass over a stream: an exact profile of what is read, and a random draw from it."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from dscli.batch.batches import Batches
from dscli.kernel import IDENTITY, Observer, Rows, rows_from_list
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import WHOLE_STREAM, Stream, Task
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import translate_errors
from dscli.schema.profile import Profile

FIRST_RECORDS = 1000
FIRST_BYTES = 64_000_000
FIRST_FIELD_VALUES = 1_000_000
SAMPLE_RECORDS = 5000
SAMPLE_BYTES = 32_000_000
SHOWN_RECORDS = 3

Limit = Literal["records", "bytes", "fields"]
Watcher = Callable[[Rows], None]
"""It is given the values of each batch that is read."""


class DrawnRecord(NamedTuple):
    position: int
    row: Rows


@dataclass(frozen=True)
class Sample:
    profile: Profile
    limit: Limit | None
    """What ended the reading before the stream ended."""
    row_bytes: int
    by_source: Counter[int]
    first: list[Rows]
    drawn: list[DrawnRecord]
    """In random order, so that any start of it is a random draw too."""


def take_sample(
    stream: Stream, whole: bool, watch: Watcher | None = None, task: Task = WHOLE_STREAM
) -> Sample:
    """Of one partition among several it draws nothing, since a draw depends on all before it."""
    if whole:
        stream.require_finite("inspect --all")
    start = _Start(stream)
    decoder = stream.codec.decoder()

    def observe(rows: Rows) -> tuple[Rows, Rows, Observer, dict[int, int]]:
        observer, values = Observer(), decoder(rows) if watch else rows
        observer.observe(values, IDENTITY if watch else decoder)
        return rows, values, observer, rows.count_by_source()

    total, reservoir, row_bytes = Observer(), _Reservoir(), 0
    by_source: Counter[int] = Counter()
    first: list[Rows] = []
    read = stream if whole else stream.with_source(start)
    with translate_errors():
        for rows, values, observer, counts in read.reduce_batches(observe, task):
            if watch:
                watch(values)
            total.merge(observer)
            if task.partition is None:
                reservoir.offer(len(rows), partial(_copy_of, rows))
            by_source.update(counts)
            for position in range(min(len(rows), SHOWN_RECORDS - len(first))):
                first.append(rows[position : position + 1])
            row_bytes += rows.nbytes
    profile = Profile.from_report(total.report())
    return Sample(profile, start.limit, row_bytes, by_source, first, reservoir.drawn())


def _copy_of(rows: Rows, position: int) -> Rows:
    return rows[position : position + 1].copy()


def drawn_positions(count: int, row_bytes: int) -> list[int]:
    """Those that `take_sample` draws. If their bytes limit it, records count as equally large."""
    usual, reservoir = rows_from_list([bytes(row_bytes // max(1, count))]), _Reservoir()
    reservoir.offer(count, lambda position: usual)
    return [each.position for each in reservoir.drawn()]


class _Start:
    """The source of a stream's first records, which notes whether there are more."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.limit: Limit | None = None

    def __call__(self, task: Task) -> Batches:
        count = size = 0
        most = FIRST_RECORDS
        with self._stream.open(task) as batches:
            for rows in batches:
                if rows and not count:
                    width = sum(1 for _ in profile_rows([rows[:1]], self._stream.codec).paths())
                    most = min(most, FIRST_FIELD_VALUES // max(1, width))
                fitting = max(rows.count_within(max(0, FIRST_BYTES - size)), 0 if count else 1)
                taken = rows[: min(fitting, most - count)]
                count, size = count + len(taken), size + taken.nbytes
                yield taken
                is_full = count == most or size >= FIRST_BYTES
                if len(taken) < len(rows) or (is_full and self._goes_on(batches, count)):
                    reasons: dict[int, Limit] = {most: "fields", FIRST_RECORDS: "records"}
                    self.limit = reasons.get(count, "bytes")
                    return

    def _goes_on(self, batches: Batches, count: int) -> bool:
        """A quiet pipe is not waited for, and damage past the first records is not judged."""
        if self._stream.count is not None and count < self._stream.count:
            return True
        try:
            return next(batches, None) is not None
        except DscliError:
            if count == self._stream.count:
                raise
            return True


class _Reservoir:
    """Gives each record a random rank and keeps the lowest, skipping the others unseen."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._heap: list[tuple[float, int, Rows]] = []
        """By negated rank."""
        self._threshold = 1.0
        self._bytes = self._seen = self._next = 0

    def offer(self, count: int, row_at: Callable[[int], Rows]) -> None:
        start, self._seen = self._seen, self._seen + count
        draw = self._random.random
        while self._next < self._seen:
            row = row_at(self._next - start)
            heapq.heappush(self._heap, (self._threshold * (draw() - 1), self._next, row))
            self._bytes += row.nbytes
            while len(self._heap) > (SAMPLE_RECORDS if self._bytes <= SAMPLE_BYTES else 1):
                negated, _, dropped = heapq.heappop(self._heap)
                self._threshold, self._bytes = -negated, self._bytes - dropped.nbytes
            self._next += 1
            if self._threshold != 1:
                self._next += int(math.log(1 - draw()) / math.log1p(-self._threshold))

    def drawn(self) -> list[DrawnRecord]:
        return [DrawnRecord(position, row) for _, position, row in sorted(self._heap, reverse=True)]
