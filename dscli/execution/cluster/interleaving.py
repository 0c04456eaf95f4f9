"""The order of `reading/interleave.py`, which follows from the files' counts alone.

Tasks read consecutive files, and an exchange sends each record to its place in that order.
"""

from collections import Counter
from collections.abc import Sequence
from heapq import heapreplace
from itertools import accumulate

import numpy as np

from dscli.execution.cluster.sizing import Files
from dscli.kernel import Rows, key_by_numbers, strip_keys
from dscli.nodes.exchanges import sent_home
from dscli.nodes.marks import Indexes
from dscli.nodes.positions import positioned
from dscli.nodes.shares import Later, cluster_of, number_of
from dscli.nodes.stream import Epoch, Share, Stream


class Turns:
    """In each round, every slot gives a block of its file. A short block, or none, ends a file."""

    def __init__(self, counts: Sequence[int], cycle: int, block: int) -> None:
        self._block = min(block, max(counts, default=0) + 1)
        free = [(0, slot) for slot in range(min(cycle, len(counts)))]
        openings = []
        for count in counts:
            first, slot = free[0]
            openings.append(heapreplace(free, (first + count // block + 1, slot)))
        self._counts = np.array(counts, np.int64)
        self._starts = self._counts.cumsum() - self._counts
        self._rounds, self._slots = np.array(openings, np.int64).reshape(-1, 2).T
        self._by_slot = []
        for slot in range(len(free)):
            own = self._counts[files := self._slots == slot]
            self._by_slot.append((self._rounds[files], own, own.cumsum() - own))

    def places(self, positions: Indexes) -> Indexes:
        """Of the records that have these positions when the files are read one after another."""
        files = self._starts.searchsorted(positions, "right") - 1
        blocks, places = np.divmod(positions - self._starts[files], self._block)
        rounds, slots = self._rounds[files] + blocks, self._slots[files]
        for slot, (firsts, counts, before) in enumerate(self._by_slot):
            visits = rounds + (slot < slots)
            at = firsts.searchsorted(visits, "right") - 1
            places += before[at] + np.minimum(counts[at], (visits - firsts[at]) * self._block)
        return np.asarray(places, np.int64)


def interleaved(
    files: Stream, divided: Stream, runs: Later[list[Files]], number: int, cycle: int, block: int
) -> Stream:
    """`divided` has the `files` of epoch `number`, one after another, in `runs`."""
    total = len(files.slice_sizes)

    def count(epoch: Epoch) -> Counter[int]:
        start, stop, _, piece = runs()[number_of(epoch)]
        counts: Counter[int] = Counter()
        for at in range(start, total if stop is None else stop):
            one = Epoch(number, share=Share(at, at + 1, [], 0, {}, piece))
            counts[at] = sum(files.reduce_batches(len, one))
        return counts

    def conclude(found: list[Counter[int]]) -> tuple[list[int], Turns]:
        counts: Counter[int] = Counter()
        for each in found:
            counts.update(each)
        starts = [0, *accumulate(each.total() for each in found)]
        return starts, Turns([counts[at] for at in range(total)], cycle, block)

    survey = cluster_of(divided).survey(divided, count, conclude)

    def starts() -> list[int]:
        return survey()[0]

    def add_places(rows: Rows, position: int) -> Rows:
        places = survey()[1].places(np.arange(position, position + len(rows)))
        return key_by_numbers(rows, places.tobytes())

    return sent_home(positioned(divided, starts, add_places), starts).map(strip_keys)
