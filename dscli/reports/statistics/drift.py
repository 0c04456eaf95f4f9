"""Compares a dataset's statistics with stored ones, field by field."""

import json
import re
import shlex
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dscli.reports.statistics.distances import (
    CHANCE,
    Distance,
    chance_of_one_side,
    largest_gap,
    total_variation,
)
from dscli.reports.statistics.stored import Distribution, FieldStatistics, Statistics
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import ExpectationError, UsageError
from dscli.runtime.text import counted, shortened
from dscli.schema.paths import lies_under

DEFAULT_LIMIT = 0.2
_ABSENT = FieldStatistics(0)
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(g?u?u?id|key|index|idx|timestamp|ts)|_at)$|[a-z]I[Dd]$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_FEW_CLASSES = 100


class FieldDrift(NamedTuple):
    """One comparison. A field has one for its presence, and others for what it holds."""

    field: str
    measure: str
    distance: float
    allowed: float
    """The limit, or more where the samples are small."""
    change: str
    """In words."""

    @property
    def drifted(self) -> bool:
        return self.distance > self.allowed + 1e-9

    def to_json(self) -> dict[str, Any]:
        figures = {"distance": round(self.distance, 6), "allowed": round(self.allowed, 6)}
        return {"field": self.field, "measure": self.measure, **figures, "drifted": self.drifted}


@dataclass(frozen=True)
class DriftCheck:
    baseline: Statistics
    limit: float = DEFAULT_LIMIT

    def __post_init__(self) -> None:
        if not 0 <= self.limit < 1:
            raise UsageError(f"--max-drift is a distance from 0 to below 1, not {self.limit:g}")
        if not self.baseline.records:
            raise UsageError("these statistics are of no records", file=self.baseline.path)

    def of_fields(self, paths: Sequence[str]) -> "DriftCheck":
        """What --fields leaves out has not gone."""
        fields = {
            name: field
            for name, field in self.baseline.fields.items()
            if any(name == path or lies_under(name, path) for path in paths)
        }
        return replace(self, baseline=replace(self.baseline, fields=fields)) if paths else self

    def compare(self, now: Statistics) -> tuple[list[FieldDrift], list[ExpectationError]]:
        """Every comparison, and one error for each field that fails any."""
        if not now.records:
            return [], [ExpectationError(f"there are no records to compare with {self._name}")]
        drifts, errors = [], []
        for name in sorted({*self.baseline.fields, *now.fields}):
            found = list(self._of_field(name, now))
            drifts += found
            if failed := [each for each in found if each.drifted]:
                by_measure = {each.measure: each for each in failed}
                told = by_measure.get("categories") if failed[0].measure == "numbers" else None
                errors.append(ExpectationError(self._cause(told or failed[0]), field=name))
        return drifts, errors

    @property
    def _name(self) -> str:
        return self.baseline.path or "the statistics"

    def _cause(self, drift: FieldDrift) -> str:
        figures = f" (distance {drift.distance:.2f}, allowed {drift.allowed:.2f})"
        return f"drifted from {self._name}: {drift.change}" + figures * bool(drift.allowed)

    def _of_field(self, name: str, now: Statistics) -> Iterator[FieldDrift]:
        old, new = (each.fields.get(name, _ABSENT) for each in (self.baseline, now))
        records = self.baseline.records, now.records
        if came_or_went := _came_or_went(old.present, new.present, records):
            share = abs(old.present / records[0] - new.present / records[1])
            yield FieldDrift(name, "presence", share, 0, came_or_went)
        elif old.logical != new.logical and old.present and new.present and _has_unit(old, new):
            change = f"it was {old.logical}, and is {new.logical}"
            yield FieldDrift(name, "type", 1, 0, change)
        else:
            for measure, distance, change in _measures(name, old, new, records):
                yield FieldDrift(
                    name, measure, distance.value, distance.allowed(self.limit), change
                )


def _has_unit(*sides: FieldStatistics) -> bool:
    return all(str(each.logical).startswith(("duration", "time[")) for each in sides)


def _came_or_went(old: int, new: int, records: tuple[int, int]) -> str | None:
    """A field so rare that one sample may miss it has done neither."""
    if bool(old) == bool(new):
        return None
    count, (size, other_size) = old or new, records if old else records[::-1]
    if count < size and chance_of_one_side(count, size, other_size) > CHANCE:
        return None
    where = f"{count} of {counted(size, 'record')}"
    return f"it is gone; it was in {where}" if old else f"it is new, in {where}"


def _measures(
    name: str, old: FieldStatistics, new: FieldStatistics, records: tuple[int, int]
) -> Iterator[tuple[str, Distance, str]]:
    presence = [
        {"present": side.present, "missing": total - side.present}
        for side, total in zip((old, new), records, strict=True)
    ]
    change = f"it was in {old.present / records[0]:.0%} of records, and is in "
    yield (
        "presence",
        total_variation(_nonzero(presence[0]), _nonzero(presence[1]), records),
        f"{change}{new.present / records[1]:.0%}",
    )
    if old.kinds and new.kinds and {*old.kinds, *new.kinds} != {next(iter(old.kinds))}:
        distance, change = _between_counts(old.kinds, new.kinds, old, new)
        if bool(old.logical) != bool(new.logical) and "text" in {*old.kinds, *new.kinds}:
            cast = shlex.quote(f"{name}={old.logical or 'string'}")
            was, now = (side.logical or "text" for side in (old, new))
            change = f"it was {was}, and is {now}, unless you add --cast {cast}"
        yield "kinds", distance, change
    is_key = _is_key(name, old)
    if old.numbers and new.numbers and not is_key:
        sides = (_with_values(side) for side in (old, new))
        yield "numbers", *_between_numbers("values", *sides, old=old, new=new)
    is_category = not is_key and _is_category(old) and new.values
    if is_category:
        counts = [{_label(value): times for value, times in side.values} for side in (old, new)]
        yield "categories", *_between_counts(counts[0], counts[1], old, new)
    if old.text_lengths and new.text_lengths and not (is_key or is_category):
        lengths = old.text_lengths, new.text_lengths
        yield "text_lengths", *_between_numbers("lengths", *lengths, old=old, new=new)
    for axis, lengths in enumerate(zip(old.list_lengths, new.list_lengths, strict=False)):
        what = "inner list lengths" if axis else "list lengths"
        yield f"list_lengths[{axis}]", *_between_numbers(what, *lengths, old=old, new=new)


def _nonzero(counts: Mapping[str, int]) -> dict[Hashable, int]:
    return {key: times for key, times in counts.items() if times}


def _label(value: object) -> str:
    """It keeps true apart from 1."""
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)


def _with_values(side: FieldStatistics) -> Distribution:
    assert side.numbers
    integers = tuple((value, times) for value, times in side.values if type(value) is int)
    return Distribution(**{**vars(side.numbers), "values": integers})


def _sizes(counts: tuple[int, int], *sides: FieldStatistics) -> tuple[int, int]:
    old, new = (max(1, min(n, side.present)) for n, side in zip(counts, sides, strict=True))
    return old, new


def _between_numbers(
    what: str, *sides: Distribution, old: FieldStatistics, new: FieldStatistics
) -> tuple[Distance, str]:
    before, now = sides
    texts = [
        f"{q[50]:.6g} (90% from {q[5]:.6g} to {q[95]:.6g})" for q in (s.quantiles for s in sides)
    ]
    distance = largest_gap(before, now, _sizes((before.count, now.count), old, new))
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
        total_variation(_nonzero(before), _nonzero(now), _sizes(totals, *sides)),
        f"{shortened(risen, 60)} {change} {became:.0%}" + " of its values" * (not was),
    )


def _is_category(field: FieldStatistics) -> bool:
    """Values that repeat. Integers must also fill their range, as the ids of classes do."""
    if not field.values or 2 * len(field.values) > sum(field.kinds.values()):
        return False
    return not field.numbers or field.numbers.max - field.numbers.min < 2 * len(field.values)


def _is_key(name: str, field: FieldStatistics) -> bool:
    """An id or a date, which new data never shares with old."""
    if str(field.logical).startswith(("timestamp", "date")):
        return True
    if field.values and all(_DATE.fullmatch(str(value)) for value, _ in field.values):
        return True
    count, numbers = sum(field.kinds.values()), field.numbers
    is_unique = len(field.values) == count
    if numbers and not isinstance(numbers.min, int):
        return False
    has_classes = 0 < len(field.values) <= min(_FEW_CLASSES, count // 10)
    if _KEY_NAME.search(name) and not has_classes:
        return True
    if lengths := field.text_lengths:
        is_short_and_even = lengths.max <= 64 and lengths.max - lengths.min < 10
        return is_short_and_even and (is_unique or not field.values)
    if not numbers or count > (span := numbers.max - numbers.min + 1) or count * count < 10 * span:
        return False
    # Measurements would have repeated by now. Among too many to list, ids are evenly spread.
    spread = ((each - numbers.min) / span - at / 100 for at, each in enumerate(numbers.quantiles))
    return is_unique if field.values else max(map(abs, spread)) < 0.02
