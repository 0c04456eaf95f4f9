"""Batches that stay columns while a stage holds them all."""

from collections import deque
from collections.abc import Iterable, Sequence

from dscli.batch.batches import Batches, MixedBatches
from dscli.batch.columns import Batch, Columns, ColumnStore, Portions, StoredColumns
from dscli.batch.steps import Step
from dscli.kernel import release_freed_memory
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map

_FEW_ROWS = 4096
_ROW_OVERHEAD = 64
"""About what a key and a place in an index add to a row."""


class HeldColumns:
    """Takes batches while they are columns of one type, and fit in memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store: ColumnStore | None = None
        self._kept: deque[StoredColumns] = deque()
        self._refused: list[Batch] = []
        self.count = self.size = 0

    def fill(self, batches: Iterable[Batch]) -> bool:
        """Whether it now has them all, and any at all.

        It takes no more than would fit as rows, since it may have to release them as such.
        """
        stray = as_rows = 0
        for batch in filter(None, batches):
            if isinstance(batch, Columns):
                self._store = self._store or batch.store()
            else:  # making columns of rows costs more than it saves, so there may be only few
                stray += len(batch)
            as_rows += batch.footprint + _ROW_OVERHEAD * len(batch)
            fits = max(self.size, as_rows) < self._settings.memory
            is_wanted = fits and stray <= _FEW_ROWS + self.count // 16
            if not (kept := self._store.kept(batch) if self._store and is_wanted else None):
                self._refused.append(batch)
                return False
            as_rows += kept.footprint - batch.footprint  # which was an estimate
            self._kept.append(kept)
            self.count, self.size = self.count + len(kept), self.size + kept.stored_size
        return bool(self.count)

    def keyed(self, add_keys: Step, paths: Sequence[str]) -> Batches:
        """What `add_keys` makes of the fields at `paths`, on the pool."""
        batches, threads = list(self._kept), self._settings.threads
        return ordered_map(lambda batch: add_keys(batch.rows(paths)), batches, threads)

    def portions(self, names: Sequence[str] | None = None) -> Portions:
        """Once it is filled. Positions count through its batches."""
        assert self._store
        return self._store.portions(list(self._kept), names)

    def released(self, rest: Iterable[Batch]) -> MixedBatches:
        """What it was given, and the `rest`. It lets go of each batch on the way."""
        self._store = None
        if self._kept:
            release_freed_memory()
        while self._kept:
            yield self._kept.popleft()
        while self._refused:
            yield self._refused.pop()
        yield from rest
