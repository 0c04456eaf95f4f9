"""Pairs keyed rows with those of equal key: by a hash table, or beyond memory by sorting both."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.sorting import map_positioned, sorted_by_key
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows
from dscli.runtime.errors import DscliError
from dscli.runtime.settings import BATCH_BYTES, Settings

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Made: TypeAlias = Iterator[tuple[Numbers, Rows]]
"""Batches of results, each with the indexes of the left rows that made them."""
_PAIRS = 1 << 15
_INDEX_BYTES = 40  # per row, in numpy's arrays


def _numbers(packed: bytes) -> Numbers:
    return np.frombuffer(packed, np.int64)


class Table:
    """Right rows, by key."""

    def __init__(self, strip: Callable[[Rows], Rows] = kernel.strip_keys) -> None:
        self.added: list[Rows] = []
        self._strip = strip
        self._keys = kernel.KeyTable()
        self._numbers = bytearray()
        self._size = 0
        self._is_unique = False

    @property
    def held(self) -> int:
        return self._size + self._keys.held

    def add(self, keyed: Rows) -> None:
        self.added.append(keyed)
        self._numbers += self._keys.add(keyed)
        self._size += 2 * keyed.footprint - keyed.nbytes + _INDEX_BYTES * len(keyed)

    def seal(self) -> "Table":
        # A key that is not found gets the last number: no match, or else a record with no fields.
        self._rows = kernel.join_rows([*map(self._strip, self.added), kernel.from_python([{}])])
        self._is_unique = len(self._rows) == len(self._keys) + 1  # a key's number is then its row's
        if self._is_unique:
            self._numbers = bytearray()
            return self
        numbers = np.append(np.frombuffer(self._numbers, np.int64), len(self._keys))
        self._counts = np.bincount(numbers)
        self._starts = self._counts.cumsum() - self._counts
        self._order = np.argsort(numbers, kind="stable")
        self._counts[-1] = 0
        self._numbers = bytearray()
        return self

    def find(self, keyed: Rows) -> tuple[Numbers, Numbers]:
        """For each left row, where its matches start and how many there are."""
        numbers = _numbers(self._keys.find(keyed))
        if self._is_unique:
            return numbers, (numbers < len(self._keys)).astype(np.int64)
        return self._starts[numbers], self._counts[numbers]

    def bundles(self, rows: Rows, starts: Numbers, counts: Numbers) -> Made:
        """Each row with each of its matches, in portions, since there may be any number."""
        ends = counts.cumsum()
        total = int(counts.sum())
        for first in range(0, total, _PAIRS):
            pairs = np.arange(first, min(first + _PAIRS, total))
            own = ends.searchsorted(pairs, "right")
            others = starts[own] + pairs - (ends[own] - counts[own])
            others = others if self._is_unique else self._order[others]
            sides = [kernel.take_rows(rows, own.data), kernel.take_rows(self._rows, others.data)]
            while len(own):
                size = max(1, min(side.count_within(2 * BATCH_BYTES) for side in sides))
                for made in rows_before_error(kernel.bundle_across, [s[:size] for s in sides]):
                    yield own[: len(made)], made
                own, sides = own[size:], [side[size:] for side in sides]


class Blocks(Protocol):
    """Numbered right rows on disk."""

    def store(self, numbered: Batches) -> None: ...

    def arranged(self, numbered: Batches) -> Batches:
        """The left rows, in the order and the batches that `around` needs."""

    def around(self, keyed: Rows) -> Iterable[Table]:
        """Tables that hold every match of these left rows, in the right's order."""

    def close(self) -> None: ...


@dataclass
class Matcher:
    """One pass over the left rows."""

    merges: bool
    """Results are bundles of a left and a right value, and not left rows as they are."""
    keeps_matched: bool
    keeps_unmatched: bool
    allowed: tuple[int, float]
    """The least and the most matches that a row may have."""
    refusal: Callable[[Rows, int], DscliError]
    """For one row, and its number of matches."""
    matched: int = 0
    unmatched: int = 0
    refused: tuple[int, DscliError] | None = None
    """The earliest, with its position, where rows are not matched in their order."""

    def first_refused(self, counts: Numbers, positions: Numbers | None = None) -> int | None:
        found = int(np.count_nonzero(counts))
        self.matched, self.unmatched = self.matched + found, self.unmatched + len(counts) - found
        refused = np.flatnonzero((counts < self.allowed[0]) | (counts > self.allowed[1]))
        if not len(refused):
            return None
        return int(refused[0 if positions is None else positions[refused].argmin()])

    def _chosen(self, rows: Rows, counts: Numbers) -> Made:
        own = np.flatnonzero(np.where(counts, self.keeps_matched, self.keeps_unmatched))
        if len(own):
            yield own, kernel.take_rows(rows, own.data).copy()

    def in_memory(self, left: Iterable[Rows], table: Table) -> Batches:
        for keyed in left:
            if not keyed:
                yield keyed
                continue
            rows, (starts, counts) = kernel.strip_keys(keyed), table.find(keyed)
            stop = self.first_refused(counts)
            if self.merges:
                made = table.bundles(rows, starts, np.maximum(counts, self.keeps_unmatched)[:stop])
            else:
                made = self._chosen(rows, counts)
            yield from (results for _, results in made)
            if stop is not None:
                raise self.refusal(rows[stop : stop + 1], int(counts[stop]))

    def beyond_memory(
        self, left: Batches, right: Batches, blocks: Blocks, settings: Settings
    ) -> Batches:
        """Matches block by block, and sorts the results back into the left's order."""
        # A merge and a sort run at once, beside the records in flight.
        third = max(1, settings.memory // 3)

        def numbered(batches: Batches) -> "closing[Batches]":
            return closing(
                map_positioned(lambda rows, at: kernel.number_rows(rows, 0, at), batches, settings)
            )

        with closing(blocks), numbered(right) as right, numbered(left) as left:
            blocks.store(right)
            kernel.release_freed_memory()
            results = self.by_position(blocks.arranged(left), blocks)
            with closing(sorted_by_key(results, settings, third)) as in_order:
                for keyed in in_order:
                    # As in memory, what lies before the first refused row comes first.
                    end = (self.refused[0] if self.refused else 2**63).to_bytes(8, "big")
                    count = bisect_left(range(len(keyed)), end, key=partial(kernel.key_at, keyed))
                    if count:
                        yield kernel.strip_keys(keyed[:count])
                    if count < len(keyed):
                        break
        if self.refused:
            raise self.refused[1]

    def by_position(self, arranged: Batches, blocks: Blocks) -> Batches:
        """The results, keyed by the positions of the left rows that made them."""
        for keyed in filter(None, map(self._before_refusal, arranged)):
            rows, positions = kernel.strip_numbers(keyed), _numbers(kernel.positions_of(keyed))
            total = np.zeros(len(rows), np.int64)
            for own, made in self._against(blocks, keyed, rows, total):
                yield kernel.key_by_numbers(made, positions[own].data)
            at = self.first_refused(total, positions)
            if at is not None and not (self.refused and self.refused[0] < positions[at]):
                self.refused = int(positions[at]), self.refusal(rows[at : at + 1], int(total[at]))

    def _before_refusal(self, keyed: Rows) -> Rows:
        """No later row gives a result, and each batch of a repeated key would read its blocks."""
        if not (self.refused and keyed):
            return keyed
        earlier = np.flatnonzero(_numbers(kernel.positions_of(keyed)) < self.refused[0])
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
            yield from self._chosen(rows, total)
        elif self.keeps_unmatched:
            yield from Table().seal().bundles(rows, 0 * total, (total == 0).astype(np.int64))


class SortedBlocks:
    """Both sides are sorted by key. One key may fill any number of blocks."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._spool = settings, RowSpool(settings)
        self._runs: list[range] = []
        self._next = 0
        self._loaded: tuple[int, Table] | None = None

    def arranged(self, numbered: Batches) -> Batches:
        return sorted_by_key(numbered, self._settings, max(1, self._settings.memory // 3))

    def store(self, numbered: Batches) -> None:
        self._runs = [self._spool.append_run([rows]) for rows in self.arranged(numbered) if rows]

    def close(self) -> None:
        self._spool.close()

    def _table(self, number: int) -> Table:
        if not self._loaded or self._loaded[0] != number:
            table = Table(kernel.strip_numbers)
            table.add(next(self._spool.read(self._runs[number])))
            self._loaded = number, table.seal()
        return self._loaded[1]

    def around(self, keyed: Rows) -> Iterator[Table]:
        """Those that may hold keys of these sorted rows, which follow the rows of the last call."""
        last = kernel.key_at(keyed, len(keyed) - 1)
        for number in range(self._next, len(self._runs)):
            table = self._table(number)
            yield table
            end = kernel.key_at(table.added[0], len(table.added[0]) - 1)
            if end > last:
                return
            if end < last:
                self._next = number + 1
