"""Matches texts that share a run of words. Rows are keyed by their words."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.tables import Numbers, Table
from dscli.kernel import Rows
from dscli.operations.join.matching import Blocks
from dscli.runtime.settings import BATCH_BYTES, Settings

_HASH_BYTES = 8  # that lead the key of a numbered row


class NgramTable(Table):
    is_thread_safe = False

    def __init__(self, length: int, merges: bool, is_numbered: bool = False) -> None:
        super().__init__(kernel.strip_numbers if is_numbered else kernel.strip_keys)
        self._index = kernel.NgramIndex(length)
        self._merges, self._skip = merges, _HASH_BYTES * is_numbered

    @property
    def held(self) -> int:
        return self._size + self._index.held

    def add(self, keyed: Rows) -> None:
        self.added.append(keyed)
        self._index.add(kernel.keys_of(keyed, self._skip))
        self._size += 2 * keyed.footprint - keyed.nbytes

    def seal(self) -> "NgramTable":
        self._rows = kernel.join_rows([*map(self._strip, self.added), kernel.from_python([{}])])
        return self

    def find(self, keyed: Rows) -> tuple[Numbers, Numbers]:
        found = self._index.find(kernel.keys_of(keyed, self._skip), not self._merges)
        counts, numbers = (np.frombuffer(each, np.int64) for each in found)
        self._order = np.append(numbers, len(self._rows) - 1)
        return np.where(counts, counts.cumsum() - counts, len(numbers)), counts


class NgramBlocks(Blocks):
    """Beyond memory, each large block of left rows meets every block of right rows."""

    def __init__(self, length: int, merges: bool, settings: Settings) -> None:
        super().__init__(settings)
        self._length, self._merges = length, merges
        self._size = max(BATCH_BYTES, settings.memory // 4)

    def arranged(self, numbered: Batches) -> Batches:
        held: list[Rows] = []
        size = 0
        for rows in numbered:
            held.append(rows)
            if (size := size + rows.footprint) > self._size:
                block, held, size = kernel.join_rows(held), [], 0
                yield block
        yield kernel.join_rows(held)

    def around(self, keyed: Rows) -> Iterator[Table]:
        table = NgramTable(self._length, self._merges, True)
        with closing(self._spool.read()) as batches:
            for rows in batches:
                if table.held > self._size:
                    yield table.seal()
                    table = NgramTable(self._length, self._merges, True)
                table.add(rows)
        yield table.seal()
