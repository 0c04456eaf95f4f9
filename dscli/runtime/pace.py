"""How much work to hand to a thread or a process at once."""

from dscli.runtime.settings import BATCH_BYTES

PORTION_SECONDS = 0.05
_LONGEST_PORTION = 4096


class Pace:
    """How many records make a portion: few at first, and few if they are slow or grow large."""

    def __init__(self, most_bytes: int = BATCH_BYTES) -> None:
        self.size, self._most_bytes = 1, most_bytes

    def observe(self, count: int, seconds: float, size: int) -> None:
        fitting = min(PORTION_SECONDS / max(seconds, 1e-6), self._most_bytes / max(size, 1)) * count
        self.size = max(1, min(2 * self.size, int(fitting), _LONGEST_PORTION))
