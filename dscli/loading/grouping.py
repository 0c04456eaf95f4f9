"""A Loader's steps whose batches have records of like length. Released orders may never change.

An epoch's permutation is cut into windows, which are random samples of the data. Each is sorted
into batches when a step first needs it, so any step is near and memory is bounded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscli.loading.lengths import Lengths
from dscli.loading.schedule import Latest, Positions, Schedule, permuted

_BATCHES = 1024
"""The batch of a window's longest records is mostly padding, so there must be many others.
Several fields need more."""
_FEWEST, _MOST = 1 << 16, 1 << 20
"""Bounds on a window's records. To make them equal, windows may be up to twice as large."""
_BLUR = 1 / 32
"""Lengths that differ by less may swap, or data that fits one window would repeat its batches."""


@dataclass(frozen=True)
class Grouped(Schedule):
    lengths: tuple[Lengths, ...]
    _latest: Latest = field(default_factory=Latest)

    def state_at(self, step: int) -> dict[str, Any]:
        return {"group_by_length": ",".join(each.path for each in self.lengths)}

    def indexes(self, steps: range, part: range) -> Positions:
        size, runs = self.global_batch_size, []
        records = min(max(_BATCHES * len(self.lengths) ** 2 * size, _FEWEST), _MOST)
        windows = max(1, self.steps // max(1, records // size))
        epoch, step = divmod(steps.start, self.steps)
        stop = step + len(steps)
        while step < stop:
            number = ((step + 1) * windows - 1) // self.steps
            first, end = (each * self.steps // windows for each in (number, number + 1))
            batches = self._latest.of(self._window, epoch, first, end)
            runs.append(batches[step - first : stop - first, part.start : part.stop].ravel())
            step = end
        return np.concatenate(runs)

    def _window(self, epoch: int, first: int, end: int) -> Positions:
        """A row for each of those steps. A last batch that is not full has the shortest records."""
        size, key = self.global_batch_size, f"{self.seed} {first}"
        records = np.arange(first * size, min(end * size, self.records))
        count, blur = len(records), np.ones(len(records))
        if self.shuffle:
            records = permuted(records, self.records, self.seed, epoch)
            blur += permuted(np.arange(count), count, f"{key} blur", epoch) * (_BLUR / count)
        lengths = [of(records) * blur for of in self.lengths]
        order, rest = np.argsort(sum(lengths), kind="stable"), count % size
        short, order = order[:rest], order[rest:]
        if len(lengths) > 1:
            order = _halved(order, lengths, size)
        batches = np.sort(order.reshape(-1, size))  # so that no rank has the longest
        if self.shuffle and len(batches):
            batches = batches[permuted(np.arange(len(batches)), len(batches), key, epoch)]
        return records[np.vstack([batches, np.resize(np.sort(short), size)]) if rest else batches]


def _halved(order: Positions, lengths: Sequence[NDArray[np.float64]], size: int) -> Positions:
    """Halves each run by the field that it would pad most, down to batches, as a k-d tree does."""
    every = np.ceil(np.stack(lengths) * 32).astype(np.int64)  # whole, so that no sum is rounded
    cuts = np.array([0, len(order) // size])
    while (batches := np.diff(cuts)).max() > 1:
        own, starts, counts = every[:, order], cuts[:-1] * size, batches * size
        padding = np.maximum.reduceat(own, starts, 1) * counts - np.add.reduceat(own, starts, 1)
        runs = np.repeat(np.arange(len(counts)), counts)
        keys = own[padding.argmax(0)[runs], np.arange(len(order))]
        order = order[np.argsort(runs << 40 | keys, kind="stable")]
        cuts = np.union1d(cuts, (cuts[:-1] + cuts[1:]) // 2)
    return order
