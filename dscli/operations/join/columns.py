"""`join` of two inputs that are columns, where no two records on the right have the same key."""

from collections.abc import Iterable, Sequence

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, load_of, rows_before_error
from dscli.batch.columns import Columns, Portions, StoredColumns, as_rows
from dscli.batch.holding import HeldColumns
from dscli.batch.keyed import KeyedColumns, keys_in
from dscli.kernel import Rows
from dscli.nodes.stream import Epoch
from dscli.operations.join.matching import Matcher, Numbers
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map

_NO_FIELDS = kernel.from_python([{}])


class ColumnTable:
    """Right records, by key."""

    def __init__(self, keys: kernel.KeyTable, portions: Portions) -> None:
        self._keys, self._portions = keys, portions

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

    def joined(self, matcher: Matcher, left: Iterable[Rows], settings: Settings) -> Batches:
        """Columns with the fields of both, or else bundles, as `Matcher.in_memory` makes them."""

        def found(batch: Rows) -> tuple[Rows, Numbers]:
            return batch, np.frombuffer(self._keys.find(keys_in(batch)), np.int64)

        room = Epoch().allowance(settings) // 4
        for batch, numbers in ordered_map(
            found, left, settings.threads, load=lambda batch: load_of(batch, room)
        ):
            if not batch:
                yield batch
                continue
            is_matched = numbers < len(self._keys)
            stop = matcher.first_refused(is_matched.astype(np.int64))
            chosen = np.flatnonzero((is_matched | matcher.keeps_unmatched)[:stop])
            yield from self._merged(_records_at(batch, chosen), numbers[chosen])
            if stop is not None:
                raise matcher.refusal(kernel.strip_keys(keys_in(batch))[stop : stop + 1], 0)

    def _merged(self, records: Rows | Columns, numbers: Numbers) -> Batches:
        matched, start = np.flatnonzero(numbers < len(self._keys)), 0
        for portion in self._portions(numbers[matched].data):
            right = portion()
            own, matched = matched[: len(right)], matched[len(right) :]
            stop = int(own[-1]) + 1 if len(matched) else len(numbers)
            if isinstance(left := records[start:stop], StoredColumns) and len(left) == len(right):
                yield (left.beside(right))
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


def _records_at(batch: Rows | KeyedColumns, positions: Numbers) -> Rows | Columns:
    if not isinstance(batch, KeyedColumns):
        return kernel.take_rows(kernel.strip_keys(batch), positions.data)
    if len(positions) == len(batch):
        return batch.columns.chosen(batch.keyed)
    return batch.columns.chosen(kernel.take_rows(batch.keyed, positions.data))
