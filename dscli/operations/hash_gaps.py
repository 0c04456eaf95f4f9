"""Notices keys that were chosen by their own hash, as a part of an earlier `split --by` is."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from dscli.kernel import HashSpread

_FALSE_ALARMS = 1e-5
_TOLERANCE = 0.02
"""By how much of itself a part's share may be off."""


def misses_shares(spread: HashSpread, weights: Sequence[int]) -> bool:
    """Whether the hashes have gaps too wide to be chance, and these change some part's share."""
    gaps = _gaps(spread)
    left = 1 - sum(stop - start for start, stop in gaps)
    whole = sum(weights)
    for low, high in pairwise(end / whole for end in accumulate(weights, initial=0)):
        lost = sum(max(0, min(high, stop) - max(low, start)) for start, stop in gaps)
        if abs(high - low - lost - (high - low) * left) > _TOLERANCE * (high - low) * left:
            return True
    return False


def _gaps(spread: HashSpread) -> list[tuple[float, float]]:
    """As parts of the range from 0 to 1. Half of the false alarms may lie at its ends."""
    keys = spread.distinct()
    edges = [0.0, *(edge / 2**64 for extent in spread.extents() for edge in extent), 1.0]
    return [
        (start, stop)
        for start, stop in zip(edges[::2], edges[1::2], strict=True)
        if (2 if start == 0 or stop == 1 else keys) * (1 - stop + start) ** keys < _FALSE_ALARMS / 2
    ]
