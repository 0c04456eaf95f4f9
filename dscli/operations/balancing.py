"""`sample --balance`: every class gets the same share of the output.

The records are dealt as by a stratified split, into one part for each number of copies.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.keyed import keys_in
from dscli.batch.steps import ColumnStep
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.keys import whole_key, with_keys
from dscli.nodes.marks import blanks
from dscli.nodes.stream import PASSED_ON, Stream, Task
from dscli.operations.dealing import Splitter
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import error_at
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.text import counted

_AT_ONCE = 1 << 14


class Balancer(Splitter):
    def __init__(self, stream: Stream, count: int | None, seed: int) -> None:
        super().__init__(stream, {"sample": 1, "rest": 1}, seed, consecutive=False)
        self._count = count

    def _shares(self, histogram: Mapping[int, int]) -> dict[int, Counter[int]]:
        """For each size of class: how many of those classes' records get each number of copies."""
        classes, shares = sum(histogram.values()), {}
        total = min(histogram, default=0) * classes if self._count is None else self._count
        share, spare = divmod(total, classes or 1)
        # What does not divide goes to the largest classes, which can best afford it.
        for size, alike in sorted(histogram.items(), reverse=True):
            extra = min(spare, alike)
            copies, more = divmod(share * alike + extra, size * alike)
            shares[size] = +Counter({copies: size * alike - more, copies + 1: more})
            spare -= extra
        return shares

    def _copies(self, histogram: Mapping[int, int]) -> list[int]:
        """For each part."""
        return sorted({0}.union(*self._shares(histogram).values()))

    def _table(self, histogram: Mapping[int, int]) -> tuple[int, list[list[int]]]:
        shares, copies = self._shares(histogram), self._copies(histogram)
        return len(copies), [[shares[size][each] for each in copies] for size in sorted(shares)]

    def weigh(self, histogram: Mapping[int, int]) -> None:
        if self._warned or not self._count:
            return
        self._warned, settings, classes = True, self._stream.settings, sum(histogram.values())
        if not classes:
            settings.warn(f"--count is {self._count}, but there are no records")
        elif self._count < classes:
            settings.warn(f"--count is {self._count}, so some of the {classes} classes get nothing")
        shares = self._shares(histogram).values()
        if repeats := sum(max(0, times - 1) * n for each in shares for times, n in each.items()):
            settings.note(
                f"{repeats} of the {self._count} records are repeats, since the rarest of the "
                f"{classes} classes has only {counted(min(histogram), 'record')}"
            )

    def _keyed(self, stream: Stream, paths: Sequence[str]) -> Stream:
        keyed = unambiguous(with_keys(stream, whole_key(paths), paths), paths)
        check = partial(_with_classes, paths)
        return keyed.map(ColumnStep(check, check), PASSED_ON)

    def _finished(self, dealt: Batches, histogram: Mapping[int, int]) -> Batches:
        """In portions, since a few records may have very many copies."""
        copies = np.array(self._copies(histogram), np.int64)
        with closing(dealt):
            for rows in filter(None, dealt):
                ends = copies[np.frombuffer(kernel.parts_of(rows), np.int64)].cumsum()
                rows, done = kernel.in_parts_of(blanks(len(rows)), rows), 0
                while done < ends[-1]:
                    wanted = np.arange(done, min(done + _AT_ONCE, int(ends[-1])))
                    taken = kernel.take_rows(rows, ends.searchsorted(wanted, "right").data)
                    done += len(taken)
                    while taken:
                        fitting = max(1, taken.count_within(BATCH_BYTES))
                        yield taken[:fitting].copy()
                        taken = taken[fitting:]

    def _finishing(self, dealt: Stream, sizes: Aggregate[list[Counter[int]]]) -> Stream:
        def work(task: Task, dealt: Stream) -> Batches:
            histogram = sizes.value(task._replace(replay=True))[-1]
            yield from self._finished(dealt.batches(task), histogram)

        return dealt.per_partition(work, fields=PASSED_ON, needs=[sizes])


def _with_classes(paths: Sequence[str], batch: Any) -> Any:
    """As a class of their own, a few unlabelled records would set the size of every other."""
    keyed = keys_in(batch)
    if len(kernel.drop_missing_keys(keyed)) == len(keyed):
        return batch
    at = next(at for at in range(len(keyed)) if not kernel.drop_missing_keys(keyed[at : at + 1]))
    cause = (
        "the class is missing or NaN; leave such records out with filter, "
        "or give them a class with --fill"
    )
    raise error_at(TypeConflictError, keyed.origin(at), cause, ",".join(paths))
