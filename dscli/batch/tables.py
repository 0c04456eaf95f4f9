"""Records in memory, by key, to be paired with those of other batches that have the same keys."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, MixedBatches, rows_before_error
from dscli.batch.columns import Batch, Portions, StoredColumns, as_rows
from dscli.batch.holding import HeldColumns
from dscli.batch.keyed import KeyedColumns, keys_in, without_keys
from dscli.kernel import Rows
from dscli.runtime.settings import BATCH_BYTES

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Made: TypeAlias = Iterator[tuple[Numbers, Rows]]
"""Batches of results, each with the indexes of the left rows that made them."""
_PAIRS = 1 << 15
_INDEX_BYTES = 40  # per row, in numpy's arrays
_NO_FIELDS = kernel.from_python([{}])


class Table:
    """Right rows, by key."""

    is_thread_safe = True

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
        self._rows = kernel.join_rows([*map(self._strip, self.added), _NO_FIELDS])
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
        numbers = np.frombuffer(self._keys.find(keyed), np.int64)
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

    def joined(self, keyed: Batch, starts: Numbers, counts: Numbers) -> MixedBatches:
        """The `bundles`, for `kernel.merge_records`, or columns with both sides' fields."""
        return (made for _, made in self.bundles(as_rows(without_keys(keyed)), starts, counts))


class ColumnTable(Table):
    """For right records that are held as columns, no two of which have the same key."""

    def __init__(self, keys: kernel.KeyTable, portions: Portions) -> None:
        self._keys, self._portions, self._is_unique = keys, portions, True

    @classmethod
    def of(
        cls, held: HeldColumns, keyed: Iterable[Rows], names: Sequence[str], memory: int
    ) -> "ColumnTable | None":
        """Of the fields with these `names`. None if a key is missing, repeats, or has no room."""
        keys = kernel.KeyTable(held.count)
        for rows in keyed:
            keys.add(rows)
            if held.size + keys.held > memory:
                return None
        return cls(keys, held.portions(names)) if len(keys) == held.count else None

    def joined(self, keyed: Batch, starts: Numbers, counts: Numbers) -> MixedBatches:
        own = np.flatnonzero(counts)
        records, numbers = records_at(keyed, own), starts[own]
        matched, start = np.flatnonzero(numbers < len(self._keys)), 0
        for portion in self._portions(numbers[matched].data):
            right = portion()
            own, matched = matched[: len(right)], matched[len(right) :]
            stop = int(own[-1]) + 1 if len(matched) else len(numbers)
            if isinstance(left := records[start:stop], StoredColumns) and len(left) == len(right):
                yield left.beside(right)
            else:
                yield from _bundles(as_rows(left), own - start, right.rows())
            start = stop
        if start < len(numbers):
            yield from _bundles(as_rows(records), matched, PAUSE)


def _bundles(left: Rows, matched: Numbers, right: Rows) -> Batches:
    """The left rows at `matched` meet the right ones in turn, and the others gain no fields."""
    positions = np.full(len(left), len(right), np.int64)
    positions[matched] = np.arange(len(right))
    others = kernel.take_rows(kernel.join_rows([right, _NO_FIELDS]), positions.data)
    return rows_before_error(kernel.bundle_across, [left, others])


def records_at(keyed: Batch, positions: Numbers) -> Batch:
    """Without their keys. The positions rise."""
    kept = keys_in(keyed)
    kept = kept if len(positions) == len(kept) else kernel.take_rows(kept, positions.data)
    return keyed.chosen(kept) if isinstance(keyed, KeyedColumns) else kernel.strip_keys(kept).copy()
