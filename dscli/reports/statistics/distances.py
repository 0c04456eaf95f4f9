"""How far two distributions are apart, and how far chance alone would put them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import accumulate
from typing import NamedTuple

from dscli.reports.statistics.stored import Distribution

CHANCE = 1e-5
"""Of a false alarm in one comparison. A table has hundreds, and CI runs daily."""
_DEVIATIONS = 4.5


class Distance(NamedTuple):
    value: float
    usual: float
    """What two samples of one source show on average."""
    most: float
    """What they show only with `CHANCE`."""

    def allowed(self, limit: float) -> float:
        return min(1.0, max(limit + (1 - limit) * self.usual, self.most))


def largest_gap(old: Distribution, new: Distribution, sizes: tuple[int, int]) -> Distance:
    """Kolmogorov and Smirnov's. `sizes` are those of the independent samples behind them."""
    is_exact = bool(old.values and new.values)
    curves = []
    for side in (old, new):
        steps = side.values if is_exact else [(each, 1) for each in side.quantiles[1:]]
        curves.append(([at for at, _ in steps], [0, *accumulate(times for _, times in steps)]))

    def shares(point: float) -> list[float]:
        return [ranks[bisect_right(points, point)] / ranks[-1] for points, ranks in curves]

    gap = max(abs(a - b) for a, b in map(shares, curves[0][0] + curves[1][0]))
    noise = math.sqrt(math.log(2 / CHANCE) / 2 * (1 / sizes[0] + 1 / sizes[1]))
    return Distance(gap, 0, noise + (0 if is_exact else 0.01))


def total_variation(
    old: Mapping[Hashable, int], new: Mapping[Hashable, int], sizes: tuple[int, int]
) -> Distance:
    n, m = sum(old.values()), sum(new.values())
    pooled = Counter(old) + Counter(new)
    value = math.fsum(abs(old.get(key, 0) / n - new.get(key, 0) / m) for key in pooled) / 2
    # From one source, each category's count would fall binomially on the two sides.
    share, mean, variance = m / (n + m), 0.0, 0.0
    for count, categories in Counter(pooled.values()).items():
        deviation = _mean_deviation(count, share)
        mean += categories * deviation
        variance += categories * max(0, count * share * (1 - share) - deviation**2)
    # The items of one record's list are not independent.
    scale = (n + m) / (2 * n * m) * math.sqrt((1 / sizes[0] + 1 / sizes[1]) / (1 / n + 1 / m))
    return Distance(value, mean * scale, (mean + _DEVIATIONS * math.sqrt(variance)) * scale)


def _mean_deviation(count: int, chance: float) -> float:
    """Of a binomial, by de Moivre's formula."""
    k = min(count, math.floor(count * chance) + 1)
    powers = k * math.log(chance) + (count - k + 1) * math.log1p(-chance)
    return 2 * k * math.exp(_log_choose(count, k) + powers)


def chance_of_one_side(count: int, size: int, other_size: int) -> float:
    """That `count` records of a kind all fall into the sample of `size`."""
    return math.exp(_log_choose(size, count) - _log_choose(size + other_size, count))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
