"""Compares two streams by value."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches
from dscli.kernel import Converter, Rows
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.positions import Alignment
from dscli.nodes.stream import Stream, Task
from dscli.reports.comparing import Comparer, Match, Matches, matching, name_of
from dscli.runtime.origins import describe_origin, translate_errors
from dscli.runtime.text import counted, printable
from dscli.runtime.threads import ordered_map
from dscli.schema.conversions import as_iso_text

_CHANGES_SHOWN = 10


class Change(NamedTuple):
    """A side is None if it lacks the field."""

    field: str
    left: str | None
    right: str | None


class Difference(NamedTuple):
    """Two records that differ, or one that has no partner."""

    what: str
    left: str | None
    """The file and place of the record on that side."""
    right: str | None
    changes: tuple[Change, ...]

    def lines(self) -> Iterator[str]:
        yield f"{self.what}: {' and '.join(filter(None, (self.left, self.right)))}"
        for field, left, right in self.changes[:_CHANGES_SHOWN]:
            if field:
                yield f"  {field}: {left or 'absent'} != {right or 'absent'}"
            else:
                yield f"  {' != '.join(filter(None, (left, right)))}"
        if len(self.changes) > _CHANGES_SHOWN:
            yield f"  and {counted(len(self.changes) - _CHANGES_SHOWN, 'more field')}"


@dataclass(frozen=True)
class DiffReport:
    """What `Dataset.diff` found. Each pair is for the first dataset and the second."""

    names: tuple[str, str]
    records: tuple[int, int]
    changed: int
    """The positions at which the records differ; 0 if order was ignored."""
    unmatched: tuple[int, int]
    """The records that the other side lacks."""
    differences: list[Difference]
    """The first ones."""

    @property
    def equal(self) -> bool:
        """They hold the same records."""
        return not self.changed and not any(self.unmatched)

    def __repr__(self) -> str:
        return "\n".join([*self.lines(), printable(self.summary())])

    def lines(self) -> list[str]:
        return [printable(line) for each in self.differences for line in each.lines()]

    def summary(self) -> str:
        if self.equal:
            return f"no difference in {counted(self.records[0], 'record')}"
        changed = f"{self.changed} of {counted(min(self.records), 'record')} changed"
        parts = [changed] if self.changed else []
        if self.records[0] != self.records[1]:
            parts.append(f"they hold {self.records[0]} and {self.records[1]} records")
        for side, count in zip(("first", "second"), self.unmatched, strict=True):
            parts += [f"{counted(count, 'record')} only in the {side}"] * bool(count)
        return f"{self.names[0]} and {self.names[1]} differ: {'; '.join(parts)}"


def diff(left: Stream, right: Stream, *, unordered: bool, limit: int) -> Aggregate[DiffReport]:
    left.require_finite("diff")
    right.require_finite("diff")
    comparer, names = Comparer(left, right), (name_of(left), name_of(right))

    def without_order(found: Matches) -> DiffReport:
        differences = list(map(_surplus, found.surplus_examples))
        return DiffReport(names, found.records, 0, found.surplus, differences)

    def join(reports: list[DiffReport]) -> DiffReport:
        """Only the last partition has records without partners."""
        pairs = [one for each in reports for one in each.differences if one.left and one.right]
        extra = [one for one in reports[-1].differences if not (one.left and one.right)]
        changed = sum(each.changed for each in reports)
        return replace(reports[-1], changed=changed, differences=pairs[:limit] + extra)

    if unordered:
        return matching(comparer, limit).then(without_order)
    alignment = Alignment([left, right])
    work = partial(_in_order, comparer, names, limit, alignment)
    return aggregate([left, right], work, join, needs=alignment.needs)


def _surplus(match: Match) -> Difference:
    left, right = (origin and describe_origin(origin) for origin in match.first)
    if left and right:
        what = f"{counted(match.times[0], 'time')} in the first, {match.times[1]} in the second"
    else:
        times = f" ({max(match.times)} times)" * (max(match.times) > 1)
        what = f"only in the {'first' if left else 'second'}{times}"
    shown = (match.preview, None) if left else (None, match.preview)
    return Difference(what, left, right, (Change("", *shown),))


def _in_order(
    comparer: Comparer,
    names: tuple[str, str],
    limit: int,
    alignment: Alignment,
    task: Task,
    left: Stream,
    right: Stream,
) -> DiffReport:
    keys, same_codec = (comparer.key(0), comparer.key(1)), comparer.same_rows

    def compare(pair: tuple[Rows, Rows]) -> tuple[tuple[Rows, Rows], list[int]]:
        return pair, kernel.find_unequal(*pair, *keys, same_codec) if all(pair) else []

    differences: list[Difference] = []
    paired, changed = alignment.start(task), 0
    unmatched = [0, 0]
    with (
        translate_errors(),
        closing(alignment.batches(task, 0, left)) as lefts,
        closing(alignment.batches(task, 1, right)) as rights,
    ):
        for pair, unequal in ordered_map(compare, _aligned(lefts, rights), left.settings.threads):
            if all(pair):
                for at in unequal[: max(0, limit - changed)]:
                    rows = (pair[0][at : at + 1], pair[1][at : at + 1])
                    differences.append(_changed(comparer, paired + at, rows))
                paired, changed = paired + len(pair[0]), changed + len(unequal)
                continue
            side = 0 if pair[0] else 1
            if limit and not unmatched[side]:
                differences.append(_first_extra(comparer, paired, side, pair[side]))
            unmatched[side] += len(pair[side])
    records = (paired + unmatched[0], paired + unmatched[1])
    return DiffReport(names, records, changed, (unmatched[0], unmatched[1]), differences)


def _aligned(lefts: Batches, rights: Batches) -> Iterator[tuple[Rows, Rows]]:
    """Equally long batches, and then the longer stream's rest beside empty ones."""
    left = right = PAUSE
    while True:
        left = left or next(filter(None, lefts), PAUSE)
        right = right or next(filter(None, rights), PAUSE)
        if not left and not right:
            return
        count = min(len(left), len(right)) or len(left) + len(right)
        yield left[:count], right[:count]
        left, right = left[count:], right[count:]


def _changed(comparer: Comparer, position: int, pair: tuple[Rows, Rows]) -> Difference:
    # A value that was matched with the other side's time is a count too.
    show = Converter.then(*(as_iso_text(stream.schema) for stream in comparer.streams))
    left, right = (show(comparer.values(side)(rows)) for side, rows in enumerate(pair))
    changes = tuple(map(Change._make, kernel.find_changes(left, right, comparer.unwrap_lists)))
    places = (describe_origin(rows.origin(0)) for rows in pair)
    return Difference(f"record {position} differs", next(places), next(places), changes)


def _first_extra(comparer: Comparer, position: int, side: int, rows: Rows) -> Difference:
    place, preview = describe_origin(rows.origin(0)), comparer.preview(side, rows[:1].to_list()[0])
    what = f"from record {position} on, only in the {('first', 'second')[side]}"
    if side:
        return Difference(what, None, place, (Change("", None, preview),))
    return Difference(what, place, None, (Change("", preview, None),))
