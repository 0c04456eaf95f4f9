"""`join` of two inputs that are columns, where no two records on the right have the same key."""

from collections.abc import Iterable, Sequence

import numpy as np

from dscli import kernel
from dscli.kernel import Rows
from dscli.operations.join.matching import Matcher, Numbers
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map
from dscli.stream.columns import Columns, Portions, StoredColumns, as_rows, in_place_of_rows
from dscli.stream.holding import HeldColumns
from dscli.stream.keyed_columns import KeyedColumns, keys_in
from dscli.stream.stream import Batches, Epoch, load_of, rows_before_error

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
        is_matched, start = numbers < len(self._keys), 0
        for portion in self._portions(np.where(is_matched, numbers, 0).data):
            right = portion()
            part, start = slice(start, start + len(right)), start + len(right)
            if isinstance(left := records[part], StoredColumns) and is_matched[part].all():
                yield in_place_of_rows(left.beside(right))
                continue
            positions = np.where(is_matched[part], np.arange(len(right)), len(right))
            others = kernel.take_rows(kernel.join_rows([right.rows(), _NO_FIELDS]), positions.data)
            yield from rows_before_error(kernel.bundle_across, [as_rows(left), others])


def _records_at(batch: Rows | KeyedColumns, positions: Numbers) -> Rows | Columns:
    if not isinstance(batch, KeyedColumns):
        return kernel.take_rows(kernel.strip_keys(batch), positions.data)
    if len(positions) == len(batch):
        return batch.columns.chosen(batch.keyed)
    return batch.columns.chosen(kernel.take_rows(batch.keyed, positions.data))
