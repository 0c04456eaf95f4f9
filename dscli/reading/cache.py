"""ReadConfig's autocache: later epochs of a small dataset come from memory."""

from collections.abc import Callable

from dscli.kernel import Rows
from dscli.stream.stream import Batches

LIMIT = 250 << 20


class Autocache:
    def __init__(self, expected_size: int) -> None:
        self._slices: dict[int, list[Rows]] = {}
        self._room = LIMIT if expected_size <= LIMIT else -1

    def read(self, position: int, batches: Callable[[], Batches], store: bool) -> Batches:
        if (cached := self._slices.get(position)) is not None:
            yield from cached
            return
        kept = []
        for rows in batches():
            if store and self._room >= 0:
                # Tiny rows take far more room than their bytes.
                self._room -= max(rows.nbytes, rows.footprint // 2)
                kept.append(rows.copy())
            if self._room < 0:
                kept.clear()
                self._slices.clear()
            yield rows
        if store and self._room >= 0:
            self._slices[position] = kept
