"""Pairs keyed rows with those of equal key: by a hash table, or beyond memory by sorting both."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches, MixedBatches
from dscli.batch.columns import Batch, as_rows
from dscli.batch.keyed import keys_in, without_keys
from dscli.batch.spool import RowSpool
from dscli.batch.tables import Made, Numbers, Table, records_at
from dscli.kernel import Rows
from dscli.nodes.stream import Stream, Task
from dscli.runtime.errors import DscliError
from dscli.runtime.settings import Settings


def _positions(keyed: Rows) -> Numbers:
    return np.frombuffer(kernel.positions_of(keyed), np.int64)


def _records(keyed: Batch) -> Rows:
    return as_rows(without_keys(keyed))


class Terms(NamedTuple):
    """The arguments of `Join`."""

    on: Sequence[tuple[str, str]]
    how: str
    many: bool
    ngrams: int | None

    @property
    def merges(self) -> bool:
        """Results are bundles of a left and a right value, and not left rows as they are."""
        return self.how not in ("semi", "anti")


class Blocks:
    """Numbered right rows on disk. Both sides are sorted, and one key may fill many blocks."""

    def __init__(self, settings: Settings) -> None:
        self._spool = RowSpool(settings)
        self._runs: list[range] = []
        self._next = 0
        self._loaded: tuple[int, Table] | None = None

    def arranged(self, numbered: Batches) -> Batches:
        """The left rows, in the batches that `around` needs."""
        return numbered

    def store(self, numbered: Batches) -> None:
        self._runs = [self._spool.append_run([rows]) for rows in numbered if rows]

    def close(self) -> None:
        self._spool.close()

    def _table(self, number: int) -> Table:
        if not self._loaded or self._loaded[0] != number:
            table = Table(kernel.strip_numbers)
            table.add(next(self._spool.read(self._runs[number])))
            self._loaded = number, table.seal()
        return self._loaded[1]

    def around(self, keyed: Rows) -> Iterator[Table]:
        """Tables with every match of these left rows, which follow those of the last call."""
        last = kernel.key_at(keyed, len(keyed) - 1)
        for number in range(self._next, len(self._runs)):
            table = self._table(number)
            yield table
            end = kernel.key_at(table.added[0], len(table.added[0]) - 1)
            if end > last:
                return
            if end < last:
                self._next = number + 1


class Matcher:
    """One pass over the left rows."""

    def __init__(
        self, join: Terms, right_name: str, refusal: Callable[[Rows, int], DscliError]
    ) -> None:
        """`refusal` gets one row, and its number of matches."""
        self.merges, self._right_name, self.refusal = join.merges, right_name, refusal
        self.keeps_matched = join.how != "anti"
        self.keeps_unmatched = join.how in ("left", "anti")
        self.allowed = join.how == "strict", np.inf if join.many or not join.merges else 1
        """The least and the most matches that a row may have."""
        self.matched = self.unmatched = 0
        self.refused: tuple[int, DscliError] | None = None
        """The earliest, with its position, where rows are not matched in their order."""

    def first_refused(self, counts: Numbers, positions: Numbers | None = None) -> int | None:
        found = int(np.count_nonzero(counts))
        self.matched, self.unmatched = self.matched + found, self.unmatched + len(counts) - found
        refused = np.flatnonzero((counts < self.allowed[0]) | (counts > self.allowed[1]))
        if not len(refused):
            return None
        return int(refused[0 if positions is None else positions[refused].argmin()])

    def _kept(self, counts: Numbers) -> Numbers:
        return np.flatnonzero(np.where(counts, self.keeps_matched, self.keeps_unmatched))

    def _drop(
        self,
        task: Task,
        rows: Callable[[], Rows],
        counts: Numbers,
        positions: Numbers | None = None,
    ) -> None:
        if task.drop and len(own := np.setdiff1d(np.arange(len(counts)), self._kept(counts))):
            reason = f"it has {'no' if self.keeps_matched else 'a'} match in {self._right_name}"
            places = None if positions is None else positions[own].data
            task.drop(kernel.take_rows(rows(), own.data), reason, places)

    def in_memory(
        self, task: Task, left: Stream, batches: MixedBatches, table: Table
    ) -> MixedBatches:
        """For `batches` of the keyed `left`."""

        def found(batch: Batch) -> tuple[Batch, tuple[Numbers, Numbers] | None]:
            return batch, table.find(keys_in(batch)) if batch else None

        each = left.on_pool(found, batches, task) if table.is_thread_safe else map(found, batches)
        for batch, matches in each:
            if not matches:
                yield batch
                continue
            starts, counts = matches
            stop = self.first_refused(counts)
            self._drop(task, partial(_records, batch), counts[:stop])
            if self.merges:
                results = np.maximum(counts, self.keeps_unmatched)
                yield from table.joined(batch, starts, results[:stop])
            elif len(own := self._kept(counts)):
                yield records_at(batch, own)
            if stop is not None:
                row = kernel.strip_keys(keys_in(batch))[stop : stop + 1]
                raise self.refusal(row, int(counts[stop]))

    def by_position(self, task: Task, arranged: Batches, blocks: Blocks) -> Batches:
        """The results, keyed by the positions of the left rows that made them."""
        for keyed in filter(None, map(self._before_refusal, arranged)):
            rows, positions = kernel.strip_numbers(keyed), _positions(keyed)
            total = np.zeros(len(rows), np.int64)
            for own, made in self._against(blocks, keyed, rows, total):
                yield kernel.key_by_numbers(made, positions[own].data)
            at = self.first_refused(total, positions)
            self._drop(task, rows.copy, total, positions)
            if at is not None and not (self.refused and self.refused[0] < positions[at]):
                self.refused = int(positions[at]), self.refusal(rows[at : at + 1], int(total[at]))

    def _before_refusal(self, keyed: Rows) -> Rows:
        """No later row gives a result, and each batch of a repeated key would read its blocks."""
        if not (self.refused and keyed):
            return keyed
        earlier = np.flatnonzero(_positions(keyed) < self.refused[0])
        return kernel.take_rows(keyed, earlier.data)

    def _against(self, blocks: Blocks, keyed: Rows, rows: Rows, total: Numbers) -> Made:
        """Adds each row's number of matches to `total`."""
        for table in blocks.around(keyed):
            starts, counts = table.find(keyed)
            total += counts
            if self.merges:
                yield from table.bundles(rows, starts, counts * (total <= self.allowed[1]))
            elif total.all():  # one match is enough, however many blocks a key fills
                break
        if not self.merges:
            if len(own := self._kept(total)):
                yield own, kernel.take_rows(rows, own.data).copy()
        elif self.keeps_unmatched:
            yield from Table().seal().bundles(rows, 0 * total, (total == 0).astype(np.int64))
