"""The ways in which one field's statistics are compared."""

import json
import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from dscli.reports.statistics.distances import (
    Distance,
    largest_gap,
    mean_shift,
    scale_change,
    share_change,
    total_variation,
)
from dscli.reports.statistics.stored import Distribution, FieldStatistics
from dscli.runtime.text import shortened

_KEY_NAME = re.compile(r"(?i:(^|[\W_])(g?u?u?id|key|index|idx|timestamp|ts)|_at)$|[a-z]I[Dd]$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_FEW_CLASSES = 100
_FEW_UNNAMED_CLASSES = 20
_OF_OBJECT_LISTS = 4


def measures(
    name: str, old: FieldStatistics, new: FieldStatistics, records: tuple[int, int]
) -> Iterator[tuple[str, Distance, str]]:
    presence = [
        {"present": side.present, "missing": total - side.present}
        for side, total in zip((old, new), records, strict=True)
    ]
    change = f"it was in {old.present / records[0]:.0%} of records, and is in "
    distance = total_variation(presence[0], presence[1], records)
    yield "presence", distance, f"{change}{new.present / records[1]:.0%}"
    if any(each["missing"] for each in presence):
        yield "missing", *_between_shares(presence[0], presence[1], ["missing"], 1, "records")
    kinds, weight = (_kinds(old), _kinds(new)), max(_weight(old), _weight(new))
    if all(kinds) and len({*kinds[0], *kinds[1]}) > 1:
        distance, change = _between_counts(*kinds, old, new)
        if bool(old.logical) != bool(new.logical) and "text" in {*old.kinds, *new.kinds}:
            cast = shlex.quote(f"{name}={old.logical or 'string'}")
            was, became = (side.logical or "text" for side in (old, new))
            change = f"it was {was}, and is {became}, unless you add --cast {cast}"
        yield "kinds", distance, change
        yield "rare_kinds", *_between_shares(*kinds, {**kinds[0], **kinds[1]}, weight)
    has_keys = is_key(name, old)
    if old.numbers and new.numbers and not has_keys:
        yield "numbers", *_between_numbers("values", _with_values(old), _with_values(new), old, new)
    is_category = not has_keys and _is_category(old) and new.values
    if is_category:
        names = max(old.names, new.names, key=len)
        before, now = ({_label(v, names): times for v, times in side.values} for side in (old, new))
        yield "categories", *_between_counts(before, now, old, new)
        watched: Iterable[str] = {**before, **now}
        if old.numbers and not names and len(before) > _FEW_UNNAMED_CLASSES:
            # They may be ages or counts, whose tails change by large factors at any shift.
            watched = sorted(before.keys() ^ now.keys())
        if watched:
            yield "classes", *_between_shares(before, now, watched, weight)
    elif not has_keys and _has_lost_its_classes(old, new):
        change = f"it had {len(old.values)} distinct values, and has too many to list"
        yield "categories", Distance(1, 0, 0), change
    if old.dimensions and len(old.dimensions) == len(new.dimensions) and not has_keys:
        yield "dimensions", *_worst(_between_dimensions(old, new))
    if old.text_lengths and new.text_lengths and not (has_keys or is_category):
        lengths = old.text_lengths, new.text_lengths
        yield "text_lengths", *_between_numbers("lengths", *lengths, old, new)
    for axis, lengths in enumerate(zip(old.list_lengths, new.list_lengths, strict=False)):
        what = "inner list lengths" if axis else "list lengths"
        yield f"list_lengths[{axis}]", *_between_numbers(what, *lengths, old, new)


def _kinds(field: FieldStatistics) -> Mapping[str, int]:
    """With the nulls inside lists, which are what the lengths have beyond the values."""
    if not (field.kinds and field.list_lengths):
        return field.kinds
    lengths = field.list_lengths[-1]
    nulls = round(lengths.count * lengths.mean) - sum(field.kinds.values())
    return {**field.kinds, "null": nulls} if nulls > 0 else field.kinds


def _weight(field: FieldStatistics) -> float:
    """The most values that one record may have, since those need not be independent."""
    most = math.prod(max(1, each.max) for each in field.list_lengths)
    return most * (_OF_OBJECT_LISTS * times if (times := _per_record(field)) > 1 else 1)


def _worst(found: Iterable[tuple[Distance, str]]) -> tuple[Distance, str]:
    return max(found, key=lambda each: (-each[0].most, each[0].value))


def _between_shares(
    before: Mapping[str, int],
    now: Mapping[str, int],
    keys: Iterable[str],
    weight: float,
    what: str = "its values",
) -> tuple[Distance, str]:
    totals, tries = (sum(before.values()), sum(now.values())), len({*before, *now})
    counts = {key: (before.get(key, 0), now.get(key, 0)) for key in keys}
    distance, key = _worst((share_change(n, totals, weight, tries), k) for k, n in counts.items())
    was, became = (f"{100 * n / total:.3g}%" for n, total in zip(counts[key], totals, strict=True))
    return distance, f"{shortened(key, 60)} was {was} of {what}, and is {became}"


def _between_dimensions(
    old: FieldStatistics, new: FieldStatistics
) -> Iterator[tuple[Distance, str]]:
    tries = 3 * len(old.dimensions)
    vectors = [max(each.count for each in side.dimensions) for side in (old, new)]
    weight = max(_weight(old), _weight(new)) / len(old.dimensions)
    for at, (was, now) in enumerate(zip(old.dimensions, new.dimensions, strict=True)):
        gaps, totals = (vectors[0] - was.count, vectors[1] - now.count), (vectors[0], vectors[1])
        yield (
            share_change(gaps, (totals[0] or 1, totals[1] or 1), max(1, weight), tries),
            f"dimension {at} had no finite number in {gaps[0]} of {totals[0]} vectors, "
            f"and has none in {gaps[1]} of {totals[1]}",
        )
        if was.count and now.count:
            sizes = _sizes((was.count, now.count), old, new)
            change = (
                f"dimension {at} had the mean {was.mean:.6g} and the deviation {was.std:.6g}, "
                f"and has {now.mean:.6g} and {now.std:.6g}"
            )
            yield mean_shift(was, now, sizes, tries), change
            yield scale_change(was, now, sizes, tries), change


def _label(value: object, names: tuple[str, ...]) -> str:
    """It keeps true apart from 1."""
    if type(value) is int and 0 <= value < len(names):
        return f"{value}={json.dumps(names[value], ensure_ascii=False)}"
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)


def _with_values(side: FieldStatistics) -> Distribution:
    assert side.numbers
    integers = tuple((value, times) for value, times in side.values if type(value) is int)
    return replace(side.numbers, values=integers)


def _sizes(counts: tuple[int, int], *sides: FieldStatistics) -> tuple[int, int]:
    """A list is one draw, and where lengths are uneven the long ones outweigh the rest."""
    unevenness = max(map(_unevenness, sides))
    old, new = (
        max(1, min(n, side.present if n <= side.present else round(side.present / unevenness)))
        for n, side in zip(counts, sides, strict=True)
    )
    return old, new


def _unevenness(field: FieldStatistics) -> float:
    """Kish's design effect. Lists of objects have no lengths to tell it, and count as skewed."""
    effect = math.prod(1 + (each.std / each.mean) ** 2 for each in field.list_lengths if each.mean)
    return effect * (_OF_OBJECT_LISTS if _per_record(field) > 1 else 1)


def _per_record(field: FieldStatistics) -> float:
    """How often a record has the field on average, which is once outside lists of objects."""
    outermost = field.list_lengths[0].count if field.list_lengths else sum(field.kinds.values())
    return outermost / max(1, field.present)


def _between_numbers(
    what: str, before: Distribution, now: Distribution, *sides: FieldStatistics
) -> tuple[Distance, str]:
    texts = [
        f"{q[50]:.6g} (90% from {q[5]:.6g} to {q[95]:.6g})"
        for q in (before.quantiles, now.quantiles)
    ]
    distance = largest_gap(before, now, _sizes((before.count, now.count), *sides))
    return distance, f"the median of its {what} was {texts[0]}, and is {texts[1]}"


def _between_counts(
    before: Mapping[str, int], now: Mapping[str, int], *sides: FieldStatistics
) -> tuple[Distance, str]:
    totals = sum(before.values()), sum(now.values())

    def shares(key: str) -> tuple[float, float]:
        return before.get(key, 0) / totals[0], now.get(key, 0) / totals[1]

    risen = max(now, key=lambda key: shares(key)[1] - shares(key)[0])
    was, became = shares(risen)
    change = f"was {was:.0%} of its values, and is" if was else "is new, and is"
    return (
        total_variation(before, now, _sizes(totals, *sides)),
        f"{shortened(risen, 60)} {change} {became:.0%}" + " of its values" * (not was),
    )


def _is_category(field: FieldStatistics) -> bool:
    """Values that repeat. Integers must also be few, or fill their range as class ids do."""
    if field.values and (field.names or _has_classes(field)):
        return True
    if not field.values or 2 * len(field.values) > sum(field.kinds.values()):
        return False
    return not field.numbers or field.numbers.max - field.numbers.min < 2 * len(field.values)


def _has_classes(field: FieldStatistics) -> bool:
    return 0 < len(field.values) <= min(_FEW_CLASSES, sum(field.kinds.values()) // 10)


def _has_lost_its_classes(old: FieldStatistics, new: FieldStatistics) -> bool:
    """A value that came only once says that more were to be expected."""
    is_unlisted = bool(old.text_lengths and new.text_lengths) and not (new.values or new.numbers)
    return is_unlisted and _has_classes(old) and all(times > 1 for _, times in old.values)


def is_key(name: str, field: FieldStatistics) -> bool:
    """An id or a date, which new data never shares with old."""
    if field.names:
        return False
    if str(field.logical).startswith(("timestamp", "date")):
        return True
    if field.values and all(_DATE.fullmatch(str(value)) for value, _ in field.values):
        return True
    count, numbers = sum(field.kinds.values()), field.numbers
    is_unique = len(field.values) == count
    if numbers and not isinstance(numbers.min, int):
        return False
    if _KEY_NAME.search(name) and not _has_classes(field):
        return True
    if lengths := field.text_lengths:
        is_short_and_even = lengths.max <= 64 and lengths.max - lengths.min < 10
        return is_short_and_even and (is_unique or not field.values)
    if not numbers or count > (span := numbers.max - numbers.min + 1) or count * count < 10 * span:
        return False
    # Measurements would have repeated by now. Among too many to list, ids are evenly spread.
    spread = ((each - numbers.min) / span - at / 100 for at, each in enumerate(numbers.quantiles))
    return is_unique if field.values else max(map(abs, spread)) < 0.02
