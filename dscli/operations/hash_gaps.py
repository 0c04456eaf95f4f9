"""Notices keys that were chosen by their own hash, as a part of an earlier `split --by` is."""

from collections.abc import Iterable
from itertools import pairwise
from math import comb

from dscli import kernel
from dscli.kernel import Rows

_BUCKETS = 1024
_BOUNDS = [(end << 63) // _BUCKETS for end in range(1, _BUCKETS + 1)]
_FALSE_ALARMS = 1e-5


class HashGaps:
    """Other keys spread over all hashes, and fill every bucket within the first few batches."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._filled: set[int] = set()

    def add(self, keyed: Rows) -> None:
        """Any thread may call this."""
        if len(self._filled) < _BUCKETS:
            self._filled.update(
                kernel.count_parts(kernel.assign_by_hash(keyed, self._seed, _BOUNDS))
            )

    def absorb(self, others: Iterable["HashGaps"]) -> None:
        self._filled.update(*(other._filled for other in others))

    def found(self) -> bool:
        """Whether some run of empty buckets is too long to be chance."""
        filled = len(self._filled)
        gaps = [end - start - 1 for start, end in pairwise([-1, *sorted(self._filled), _BUCKETS])]

        def odds(gap: int) -> float:
            return comb(_BUCKETS - gap, filled) / comb(_BUCKETS, filled)

        at_an_end, anywhere = 2 * odds(max(gaps[0], gaps[-1])), len(gaps) * odds(max(gaps))
        return min(at_an_end, anywhere) < _FALSE_ALARMS / 2
