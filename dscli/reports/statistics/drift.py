"""Compares a dataset's statistics with stored ones, field by field."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dscli.reports.statistics.distances import CHANCE, chance_of_one_side
from dscli.reports.statistics.measures import is_key, measures
from dscli.reports.statistics.stored import FieldStatistics, Statistics
from dscli.runtime.errors import ExpectationError, UsageError
from dscli.runtime.text import counted, shortened
from dscli.schema.paths import lies_within

DEFAULT_LIMIT = 0.2
_ABSENT = FieldStatistics(0)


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
            name: field for name, field in self.baseline.fields.items() if lies_within(name, paths)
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
        elif old.present and new.present and (change := _other_meaning(name, old, new)):
            yield FieldDrift(name, "type", 1, 0, change)
        else:
            for measure, distance, change in measures(name, old, new, records):
                yield FieldDrift(
                    name, measure, distance.value, distance.allowed(self.limit), change
                )


def _other_meaning(name: str, old: FieldStatistics, new: FieldStatistics) -> str | None:
    """Why equal numbers do not stand for the same on the two sides."""
    if old.numbers and new.numbers and _meaning(old.logical) != _meaning(new.logical):
        was, now = (side.logical or "plain numbers" for side in (old, new))
        cast = shlex.quote(f"{name}={old.logical or 'int64'}")
        return f"it was {was}, and is {now}, unless you add --cast {cast}"
    for at, (was, now) in enumerate(zip(old.names, new.names, strict=False)):
        if was != now:
            return f"class {at} was named '{shortened(was, 60)}', and is '{shortened(now, 60)}'"
    if old.logical == new.logical and old.numbers and new.numbers and is_key(name, old):
        # Seconds since 1970, against milliseconds. No counter grows so and stays so narrow.
        low, high = sorted(side.quantiles[5:96:90] for side in (old.numbers, new.numbers))
        is_narrow = low[1] < 2 * low[0] and high[1] < 2 * high[0]
        if is_narrow and low[0] >= 10**8 and high[0] > 300 * low[1]:
            was, now = (f"{side.quantiles[50]:.6g}" for side in (old.numbers, new.numbers))
            return f"its median was {was}, and is {now}, as in another unit"
    return None


def _meaning(logical: str | None) -> str | None:
    """A timestamp's unit travels with it, and so does not matter. A decimal is a number."""
    if logical and logical.startswith("timestamp"):
        return "instant" if "," in logical else "local time"
    return None if logical and logical.startswith("decimal") else logical


def _came_or_went(old: int, new: int, records: tuple[int, int]) -> str | None:
    """A field so rare that one sample may miss it has done neither."""
    if bool(old) == bool(new):
        return None
    count, (size, other_size) = old or new, records if old else records[::-1]
    if count < size and chance_of_one_side(count, size, other_size) > CHANCE:
        return None
    where = f"{count} of {counted(size, 'record')}"
    return f"it is gone; it was in {where}" if old else f"it is new, in {where}"
