"""ReadConfig's autocache: later epochs of a small dataset come from memory."""

from collections.abc import Sequence

from dscli.batch.batches import Batches
from dscli.kernel import Rows

LIMIT = 250 << 20


class Autocache:
    def __init__(self, expected_size: int) -> None:
        self._slices: dict[int, list[Rows]] = {}
        self._expected = expected_size
        self._size = 0
        self._has_overflowed = False

    def __len__(self) -> int:
        return len(self._slices)

    @property
    def may_fit(self) -> bool:
        return self._expected <= LIMIT

    def get(self, position: int) -> Sequence[Rows] | None:
        return self._slices.get(position)

    def storing(self, position: int, batches: Batches, room: int) -> Batches:
        """Keeps the batches on their way, unless all slices together take more than `room`."""
        room = min(room, LIMIT)
        kept: list[Rows] = []
        self._has_overflowed |= self._expected > room
        for rows in batches:
            # Tiny rows take far more room than their bytes.
            self._size += max(rows.nbytes, rows.footprint // 2)
            self._has_overflowed |= self._size > room
            if self._has_overflowed:
                kept.clear()
                self._slices.clear()
            else:
                kept.append(rows.copy())
            yield rows
        if not self._has_overflowed:
            self._slices[position] = kept
