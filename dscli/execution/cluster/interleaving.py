"""The order of `reading/interleave.py`, which follows from the files' counts alone.

Tasks read consecutive files, and an exchange sends each record to its place in that order.
"""

from collections import Counter
from collections.abc import Sequence
from heapq import heapreplace
from itertools import accumulate
from typing import Any

import numpy as np

from dscli.execution.cluster.passes import Passes
from dscli.kernel import Rows, key_by_numbers
from dscli.nodes.exchange import by, exchanged
from dscli.nodes.marks import Indexes
from dscli.nodes.positions import Positions, positioned
from dscli.nodes.scan import FileRange, Scan
from dscli.nodes.stream import NO_FIELDS, Stream, Task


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


class _Starts(list[int]):
    """Of the partitions, when their files are read one after another."""

    turns: Turns


def interleaved(files: Stream, scan: Scan, runner: Passes) -> Stream:
    def count(task: Task, files: Stream) -> Counter[int]:
        start, stop, _, piece = runner.division(scan).ranges(task.epoch)[task.partition]
        reader, counts = runner.latest(scan).reader, Counter[int]()
        for at in range(start, scan.slices if stop is None else stop):
            counts[at] = sum(map(len, reader(task, FileRange(at, at + 1, 0, piece))))
        return counts

    def conclude(found: list[Counter[int]]) -> _Starts:
        counts = sum(found, Counter())
        starts = _Starts([0, *accumulate(each.total() for each in found)])
        starts.turns = Turns([counts[at] for at in range(scan.slices)], scan.cycle, scan.block)
        return starts

    def add_places(task: Task, rows: Rows, position: int) -> Rows:
        starts: Any = positions.value(task)
        places = starts.turns.places(np.arange(position, position + len(rows)))
        return key_by_numbers(rows, places.tobytes())

    positions = Positions((files,), runner, count, conclude, fields=NO_FIELDS)
    home = by("home", files, positions=positions)
    return exchanged(positioned(files, positions, add_places), home, strips=True)
