"""Batches that stay columns while a stage holds them all."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from dscli.kernel import Fault, Rows, strip_keys
from dscli.runtime.dataclasses import dataclass
from dscli.stream.columns import (
    Columns,
    ColumnStep,
    ColumnStore,
    Portions,
    StoredColumns,
    in_place_of_rows,
)
from dscli.stream.stream import PAUSE, Step

_FEW_ROWS = 4096


@dataclass
class KeyedColumns(Columns):
    """Stands for the rows that `add_keys` would make of the `columns`."""

    columns: Columns
    keyed: Rows
    """Their keys, each before only those fields that it is made of."""
    add_keys: Step

    def __post_init__(self) -> None:
        self.footprint = self.columns.footprint + self.keyed.footprint

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, where: slice) -> "KeyedColumns":
        return KeyedColumns(self.columns[where], self.keyed[where], self.add_keys)

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        return self.add_keys(self.columns.rows())

    def chosen(self, rows: Rows) -> Rows:
        return rows  # it packs every field, whatever is wanted


def keying(add_keys: Step, paths: Sequence[str]) -> ColumnStep:
    """For a step that puts a key before each row, and reads only the fields at `paths`."""

    def on_columns(columns: Columns) -> Rows:
        try:
            return in_place_of_rows(KeyedColumns(columns, add_keys(columns.rows(paths)), add_keys))
        except Fault:
            return add_keys(columns.rows())  # it fails again, and leaves the sound rows whole

    return ColumnStep(add_keys, on_columns)


def keys_in(batch: Rows | KeyedColumns) -> Rows:
    return batch.keyed if isinstance(batch, KeyedColumns) else batch


class HeldColumns:
    """Takes batches, keyed or not, while they are columns of one type and fit in memory."""

    def __init__(self, keeps_keys: bool = False) -> None:
        self._keeps_keys = keeps_keys
        self._store: ColumnStore | None = None
        self._batches: deque[Rows | Columns] = deque()
        self._kept: list[StoredColumns] = []
        self.keyed: list[Rows] = []
        self._stray = self._size = self.count = 0

    def fill(self, batches: Iterable[Rows], memory: int, overhead: int) -> bool:
        """Whether it now has them all, and any at all. Each row counts `overhead` bytes larger."""
        for batch in filter(None, batches):
            if not self._add(batch) or self._size + overhead * self.count >= memory:
                return False
        return bool(self.count)

    def _add(self, batch: Rows | Columns) -> bool:
        self._batches.append(batch)
        self.count += len(batch)
        records = batch
        if isinstance(batch, KeyedColumns) or (isinstance(batch, Rows) and "keyed" in batch.form):
            records = batch.columns if isinstance(batch, KeyedColumns) else strip_keys(batch)
            self.keyed += [keys_in(batch)] * self._keeps_keys
            if self._keeps_keys or isinstance(batch, Rows):
                self._size += keys_in(batch).footprint
        if isinstance(records, Columns):
            self._store = self._store or records.store()
        else:  # making columns of rows costs more than it saves, so there may be only few
            self._stray += len(records)
        if not self._store or self._stray > _FEW_ROWS + self.count // 16:
            return False
        if not (kept := self._store.kept(records)):
            return False
        self._kept.append(kept)
        self._size += kept.stored_size
        if isinstance(batch, KeyedColumns):
            self._batches[-1] = KeyedColumns(kept, PAUSE, batch.add_keys)
        elif batch is records:
            self._batches[-1] = kept
        return True

    def portions(self, names: Sequence[str] | None = None) -> Portions:
        """Once it is filled. Positions count through its batches. It lets go of their keys."""
        assert self._store
        self._batches.clear()
        self.keyed = []
        return self._store.portions(self._kept, names)

    def released(self, rest: Iterable[Rows]) -> Iterator[Rows]:
        """What it was given, and the `rest`. It lets go of each batch on the way."""
        self._kept, self.keyed, self._store = [], [], None
        while self._batches:
            yield in_place_of_rows(self._batches.popleft())
        yield from rest
