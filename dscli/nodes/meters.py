"""Counts and times what flows through nodes, and keeps the records that they leave out.

A stream may be read many times, or only in part. So each pass has tallies of its own, and a ledger
keeps those of the pass that came furthest.
"""

import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from dscli.batch.batches import MixedBatches
from dscli.batch.columns import Batch, as_rows
from dscli.batch.spool import RowSpool
from dscli.batch.steps import fields_of, fused, run_steps
from dscli.kernel import Buffer, Fault, Rows, key_by_numbers, rows_without
from dscli.nodes.positions import spaced_start
from dscli.nodes.stream import Choose, Map, Pipeline, Stream, Task
from dscli.runtime.origins import file_of
from dscli.runtime.settings import Settings

Item = TypeVar("Item")
OUT, FILES = -1, -2


class Account(NamedTuple):
    step: int
    """The operation's place in the plan's `walk`."""
    kind: int
    """`OUT` or `FILES`. From 0 on, the ways in which it leaves records out."""


@dataclass
class Tally:
    records: int = 0
    by_file: Counter[str] = field(default_factory=Counter)
    lines: Callable[[], Iterator[Rows]] | None = None
    """One for each record that was left out, keyed by its position."""


class Ledger:
    def __init__(self, any_epoch: bool = False) -> None:
        self.any_epoch = any_epoch
        """Else only the first counts, since the others give the same records again."""
        self.tallies: dict[tuple[Account, int | None], Tally] = {}
        """By partition."""
        self.seconds: dict[int, float] = defaultdict(float)
        self.kept: dict[str, str] = {}
        """What first became of each result in a checkpoint: it was made, reused or damaged."""

    def post(self, account: Account, partition: int | None, tally: Tally) -> None:
        if tally.records >= self.tallies.get((account, partition), tally).records:
            self.tallies[account, partition] = tally

    def add(self, other: "Ledger") -> None:
        for (account, partition), tally in other.tallies.items():
            self.post(account, partition, tally)
        self.spend(other.seconds)
        self.kept.update({key: fate for key, fate in other.kept.items() if key not in self.kept})

    def spend(self, seconds: dict[int, float]) -> None:
        for step, spent in seconds.items():
            self.seconds[step] += spent

    def by_account(self) -> dict[Account, list[Tally]]:
        """Those of the partitions, unless a pass over the whole stream came further."""
        divided: dict[Account, list[Tally]] = {account: [] for account, _ in self.tallies}
        for (account, partition), tally in self.tallies.items():
            divided[account] += [tally] * (partition is not None)
        for (account, partition), tally in self.tallies.items():
            if partition is None and tally.records > sum(each.records for each in divided[account]):
                divided[account] = [tally]
        return divided


class Posting:
    """The tallies of one pass."""

    def __init__(self, ledger: Ledger, task: Task, settings: Settings) -> None:
        self.ledger = ledger = task.ledger or ledger
        self.counts = ledger.any_epoch or not task.epoch
        self._task, self._settings = task, settings
        self._tallies: dict[Account, Tally] = {}
        self._spools: dict[Account, RowSpool] = {}

    def count(self, account: Account, records: int, by_file: dict[str, int] | None = None) -> None:
        if self.counts:
            tally = self._tallies.setdefault(account, Tally())
            tally.records += records
            tally.by_file.update(by_file)
            self.ledger.post(account, self._task.partition, tally)

    def keep(self, account: Account, lines: Rows, positions: Buffer | None = None) -> None:
        if self.counts and lines:
            tally = self._tallies.setdefault(account, Tally())
            if not tally.lines:
                self._spools[account] = RowSpool(self._settings)
                tally.lines = self._spools[account].read
            if positions is None:
                start = spaced_start(self._task) + tally.records
                positions = memoryview(array("q", range(start, start + len(lines))))
            self._spools[account].append(key_by_numbers(lines, positions))
            self.count(account, len(lines))


class _Reading(NamedTuple):
    """What a thread has found of one batch, for the one that hands batches on in order."""

    account: Account
    records: int
    by_file: dict[str, int] | None = None
    lines: Rows | None = None


@dataclass(frozen=True)
class Meter:
    """That of one node."""

    ledger: Ledger
    step: int
    counts: tuple[int, ...] = ()
    """The kinds of account that get the node's output."""
    describe: Callable[[Rows, str], Rows] | None = None
    """If dropped records are wanted: makes a line of each, with the reason."""
    way: int = 0
    identity: str = ""
    """For a checkpoint: a digest of the operation, and of the types that it was lowered for."""
    varies: bool = False
    """The same records may give other results in another epoch."""

    def readings(self, batch: Batch) -> list[_Reading]:
        return [
            _Reading(Account(self.step, kind), len(batch), _files(batch) if kind == FILES else None)
            for kind in self.counts
        ]

    def pipeline(self, below: Stream, maps: Sequence[Map], task: Task) -> Pipeline:
        return _MeteredPipeline(Posting(self.ledger, task, below.settings), below, maps, task)


def _files(batch: Batch) -> dict[str, int]:
    counts = fields_of(batch, ()).count_by_source()
    return {file_of(source): count for source, count in counts.items()}


class _MeteredPipeline(Pipeline):
    def __init__(self, posting: Posting, below: Stream, maps: Sequence[Map], task: Task) -> None:
        self._posting, self._below = posting, below.node.meter
        self._nodes: list[list[Map]] = []
        """Those of each step. Only converters fuse, and they neither count nor drop."""
        self.steps = []
        for node in maps:
            self.steps[-1:] = fused([*self.steps[-1:], node.step])
            self._nodes += [[]] * (len(self.steps) - len(self._nodes))
            self._nodes[-1].append(node)
        if meter := self._below:
            task = task._replace(drop=self._drop if meter.describe and posting.counts else None)
        self.source = below.runner.execute(below.node, task)
        if meter:
            self.source = self._metered(meter, self.source)

    def _drop(self, rows: Rows, reason: str, positions: Buffer | None = None) -> None:
        if rows:
            meter = self._below
            account = Account(meter.step, meter.way)
            self._posting.keep(account, meter.describe(rows, reason), positions)

    def _metered(self, meter: Meter, batches: MixedBatches) -> MixedBatches:
        with closing(_timed(batches, self._posting.ledger.seconds, meter.step)) as timed:
            for batch in timed:
                if not self.steps:  # else it has been read ahead, and may never be used
                    self._record(meter.readings(batch))
                yield batch

    def run(self, batch: Batch) -> tuple[Batch, Fault | None, Any]:
        readings = self._below.readings(batch) if self._below and self.steps else []
        seconds: dict[int, float] = defaultdict(float)
        earliest = None
        for step, nodes in zip(self.steps, self._nodes, strict=True):
            started, before, last = perf_counter(), batch, nodes[-1]
            batch, fault = run_steps([step], batch)
            earliest = fault or earliest
            for meter in filter(None, (node.meter for node in nodes)):
                seconds[meter.step] += (perf_counter() - started) / len(nodes)
                readings += meter.readings(batch)
            is_short = len(batch) < len(before) and not fault
            if is_short and isinstance(last, Choose) and (meter := last.meter) and meter.describe:
                lines = meter.describe(rows_without(as_rows(before), as_rows(batch)), last.reason)
                readings.append(_Reading(Account(meter.step, meter.way), 0, lines=lines))
        return batch, earliest, (readings, seconds)

    def delivered(self, results: Generator[Any, None, None]) -> Generator[Any, None, None]:
        with closing(_timed(results, defaultdict(float), 0)) as timed:  # waiting is no step's work
            for result in timed:
                readings, seconds = result[-1]
                self._record(readings)
                self._posting.ledger.spend(seconds)
                yield result

    def _record(self, readings: list[_Reading]) -> None:
        for account, records, by_file, lines in readings:
            if lines:
                self._posting.keep(account, lines)
            else:
                self._posting.count(account, records, by_file)


class _Clock(threading.local):
    inner = 0.0
    """The time that the current node has waited for those beneath it."""


_clock = _Clock()


def _timed(
    items: Generator[Item, None, None], seconds: dict[int, float], step: int
) -> Generator[Item, None, None]:
    with closing(items):
        while True:
            outer, _clock.inner, started = _clock.inner, 0.0, perf_counter()
            try:
                item = next(items, None)
            finally:
                elapsed = perf_counter() - started
                seconds[step] += elapsed - _clock.inner
                _clock.inner = outer + elapsed
            if item is None:
                return
            yield item
