"""The means and deviations by which a field's numbers become standard scores."""

from fractions import Fraction
from typing import NamedTuple

from dscli.reports.statistics.stored import (
    MOST_DIMENSIONS,
    Dimension,
    Distribution,
    FieldStatistics,
    is_coarse,
)
from dscli.runtime.errors import UsageError

AXES = ("last", "none")
_MOST_CHANNELS = 4
_ANEW = "write them again with inspect --write-stats"


class Scale(NamedTuple):
    mean: float
    mean_rest: float
    deviation: float


def scales_of(field: FieldStatistics, axis: str | None) -> list[Scale]:
    """One for all the numbers, or one for each place on the last axis."""
    if not field.numbers:
        raise UsageError("--standardize needs numbers, and the statistics have none of this field")
    shape = [_length(each) for each in field.list_lengths]
    if (axis or _axis(shape, field.numbers)) == "none" or shape[-1:] in ([], [1]):
        return [_scale(field.numbers, field)]
    if field.dimensions:
        return [_scale(each, field) for each in field.dimensions]
    if shape[-1] < 0 or field.list_lengths[-1].count * shape[-1] < field.numbers.count:
        why = "its numbers do not all lie in lists of one length"
    elif shape[-1] > MOST_DIMENSIONS:
        why = f"it has more than {MOST_DIMENSIONS:,}"
    else:
        why = _ANEW
    raise UsageError(
        f"the statistics lack the mean of each dimension: {why}; "
        "--axis none gives all its numbers one mean"
    )


def _length(lengths: Distribution) -> int:
    """-1 if it varies. An empty list stands for a missing vector."""
    found = {length for length, _ in lengths.values if length}
    return found.pop() if len(found) == 1 else -1


def _axis(shape: list[int], numbers: Distribution) -> str:
    """Vectors, sequences of them and channels go by the last axis. A grey picture has one scale."""
    if not shape or shape[-1] <= 1:
        return "none"
    if len(shape) == 1 or shape[-1] <= _MOST_CHANNELS or shape[-2] <= 1:
        return "last"
    if isinstance(numbers.min, int) and numbers.min >= 0 and numbers.max <= 255:
        return "none"
    raise UsageError(
        f"an array of shape {shape} may be a picture or a series of vectors; --axis none gives all "
        "its numbers one mean, and --axis last gives each dimension its own"
    )


def _scale(numbers: Distribution | Dimension, field: FieldStatistics) -> Scale:
    rest = numbers.mean_rest
    if rest is None and is_coarse(numbers.mean, numbers.std):  # the first release kept none
        listed = [(value, times) for value, times in field.values if type(value) is int]
        if listed and numbers is field.numbers:
            total = sum(value * times for value, times in listed)
            rest = float(Fraction(total, numbers.count) - Fraction(numbers.mean))
        elif is_coarse(numbers.mean, 2**10 * numbers.std):
            raise UsageError(f"the statistics' mean is too coarse for these numbers; {_ANEW}")
    # A deviation of 0 would make every value alike, so such a field is only centred.
    return Scale(numbers.mean, rest or 0.0, numbers.std or 1.0)
