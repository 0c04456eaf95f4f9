"""The turns of `mix --weigh-by`, which go to the input that is furthest behind its share of items.

Each input's items lie on a line, divided by its weight. A record stands at a random point among
its own items, and the mix is the merge of those lines. So no input is ever ahead by more than a
record, and the order does not depend on where batches end.
"""

import math
from collections.abc import Sequence

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.kernel import Rows


class _Line:
    """What one input has supplied and not yet given."""

    def __init__(self, weight: float, seed: int, number: int) -> None:
        self._weight, self._bits = weight, np.random.Philox(key=seed % 2**64 << 64 | number)
        self.rows, self.lengths, self.points = PAUSE, np.zeros(0, np.int64), np.zeros(0)
        self.items = 0
        self.end = 0.0
        """No record that is still to be supplied stands before it."""

    def supply(self, keyed: Rows) -> None:
        self.rows = kernel.strip_keys(keyed)
        self.lengths = lengths = np.frombuffer(kernel.keys_of(keyed, 0).joined(), np.int64)
        ends = self.items + np.cumsum(lengths)
        shares = (self._bits.random_raw(len(lengths)) >> np.uint64(11)) * 2.0**-53
        self.points = (ends - shares * lengths) / self._weight
        self.items = int(ends[-1])
        self.end = self.items / self._weight

    def drop(self, count: int) -> None:
        self.rows, self.lengths = self.rows[count:], self.lengths[count:]
        self.points = self.points[count:]


class Weigher:
    """It works as the kernel's `Gatherer` does, on rows that are keyed by their lengths."""

    def __init__(self, weights: Sequence[float], seed: int) -> None:
        self._lines = [_Line(weight, seed, number) for number, weight in enumerate(weights)]
        self.taken = [0] * len(weights)
        self.wanted = 2**63 - 1
        """The items that it may still give. The last record is given whole."""
        self._slot = 0

    def gather(self, limit: int) -> tuple[Rows, int | None]:
        """All that no later record can precede, which is at most a batch of each input."""
        lines = self._lines
        end, self._slot = min((line.end, slot) for slot, line in enumerate(lines))
        counts = [
            int(line.points.searchsorted(end, "right" if slot <= self._slot else "left"))
            for slot, line in enumerate(lines)
        ]
        if not any(counts):
            return PAUSE, self._slot
        ready = [(line, count) for line, count in zip(lines, counts, strict=True) if count]
        order = np.concatenate([line.points[:n] for line, n in ready]).argsort(kind="stable")
        items = np.concatenate([line.lengths[:n] for line, n in ready])[order].cumsum()
        order = order[: items.searchsorted(self.wanted) + 1]
        self.wanted = max(0, self.wanted - int(items[-1]))
        rows = kernel.take_rows(kernel.join_rows([line.rows[:n] for line, n in ready]), order.data)
        slots = np.repeat(np.arange(len(lines)), counts)[order]
        for slot, count in enumerate(np.bincount(slots).tolist()):
            self.taken[slot] += count
            lines[slot].drop(count)
        return rows.copy(), self._slot if self.wanted else None

    def supply(self, keyed: Rows) -> None:
        self._lines[self._slot].supply(keyed)

    def items(self, slot: int) -> int:
        """All that the slot has supplied."""
        return self._lines[slot].items

    def retire(self) -> None:
        self._lines[self._slot].end = math.inf
