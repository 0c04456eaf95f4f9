"""How far two distributions are apart, and how far chance alone would put them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from dscli.reports.statistics.stored import Dimension, Distribution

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
    old: Mapping[str, int], new: Mapping[str, int], sizes: tuple[int, int]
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


def share_change(
    counts: tuple[int, int], totals: tuple[int, int], weight: float, tries: int
) -> Distance:
    """Of one kind of value, relative to its larger share, so that a rare one counts in full.

    One record may account for `weight` values. It is one of `tries` such comparisons.
    """
    shares = [count / total for count, total in zip(counts, totals, strict=True)]
    # Chernoff's bound on so uneven a fall of these values on the two sides.
    surprise = sum(
        count * math.log(count / sum(counts) / (total / sum(totals)))
        for count, total in zip(counts, totals, strict=True)
        if count
    )
    value = (1 - min(shares) / max(shares)) / 3 if any(counts) else 0
    return _if_beyond_chance(value, surprise / weight > math.log(2 * tries / CHANCE))


def mean_shift(old: Dimension, new: Dimension, sizes: tuple[int, int], tries: int) -> Distance:
    """The total variation between two normal curves with these means and one deviation."""
    gap = abs(old.mean - new.mean + (old.mean_rest or 0) - (new.mean_rest or 0))
    if not gap:
        return _if_beyond_chance(0, False)
    share, within = sizes[1] / sum(sizes), math.hypot(old.std, new.std)
    # Bernstein's bound on the smaller sample's mean holds for any distribution, one-hot too.
    # Its terms are in units of the gap, so that no square overflows.
    moved = max(share, 1 - share)
    spread = math.hypot(old.std * math.sqrt(1 - share), new.std * math.sqrt(share)) / gap
    variance = spread * spread + share * (1 - share)
    reach = (max(old.max, new.max) - min(old.min, new.min)) / gap
    surprise = min(sizes) * moved**2 / (2 * variance + 2 * reach * moved / 3)
    value = math.erf(gap / within / 2) if within else 1
    return _if_beyond_chance(value, surprise > math.log(2 * tries / CHANCE))


def scale_change(old: Dimension, new: Dimension, sizes: tuple[int, int], tries: int) -> Distance:
    """The total variation between two normal curves with these deviations and one mean."""
    narrow, wide = (old, new) if old.std < new.std else (new, old)
    wide_size, narrow_size = sizes[::-1] if old.std < new.std else sizes
    inner, outer = (max(each.max - each.mean, each.mean - each.min) for each in (narrow, wide))
    if narrow.std == wide.std or not outer:
        return _if_beyond_chance(0, False)
    value = 1.0
    if ratio := narrow.std / wide.std:
        crossing = math.sqrt(-math.log(ratio) / (1 - ratio * ratio))
        value = math.erf(crossing) - math.erf(crossing * ratio)
    # To have its deviation, at least this share of one side lies beyond all of the other.
    beyond = (wide.std / outer) ** 2 - min(1, inner / outer) ** 2
    count = min(wide_size, max(0, math.floor(beyond * wide_size)))
    chance = chance_of_one_side(count, wide_size, narrow_size)
    return _if_beyond_chance(value, chance < CHANCE / (2 * tries))


def _if_beyond_chance(value: float, is_beyond: bool) -> Distance:
    return Distance(value, 0, 0 if is_beyond else 1)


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
