"""Counts of sampled numbers in equal bins."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

BINS = 24

Measure = Literal["values", "lengths", "bytes"]


class Histogram(NamedTuple):
    of: Measure
    edges: list[float]
    """Bin i runs from `edges[i]` up to `edges[i + 1]`. If they are floats, the last has both."""
    counts: list[int]


def histogram(of: Measure, numbers: Sequence[float], least: float, most: float) -> Histogram | None:
    """`least` and `most` are of all values, not only of the sampled ones."""
    if not numbers or least >= most:
        return None
    if type(least) is int and type(most) is int and all(type(one) is int for one in numbers):
        step = _whole_step(most - least + 1)
        counts = [0] * ((most - least) // step + 1)
        for number in numbers:
            counts[int(number - least) // step] += 1
        return Histogram(of, [*range(least, most + 1, step), most + 1], counts)
    width = most / BINS - least / BINS  # the difference itself can overflow
    if not width:
        return None
    counts, offset = [0] * BINS, least / width
    for number in numbers:
        if math.isfinite(number):
            counts[max(0, min(BINS - 1, int(number / width - offset)))] += 1
    edges = [least * (1 - at / BINS) + most * (at / BINS) for at in range(BINS + 1)]
    return Histogram(of, edges, counts)


def _whole_step(span: int) -> int:
    """Bins must hold equally many integers. This leaves the last one as little short as it can."""
    least = -(-span // BINS)
    return min(range(least, least + min(least, BINS)), key=lambda step: -span % step / step)
