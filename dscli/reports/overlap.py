"""Finds the records that two streams share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from dscli.reports.comparing import Comparer, match_streams, name_of
from dscli.reports.mismatch import why_none_match
from dscli.runtime.origins import describe_origin
from dscli.runtime.text import counted
from dscli.schema.profile import EMPTY_PROFILE
from dscli.stream.fields import requiring_keys
from dscli.stream.peek import with_peek
from dscli.stream.stream import Stream


class SharedRecord(NamedTuple):
    preview: str
    """The start of its JSON."""
    left: str
    """The file and place at which that side first has it."""
    right: str


@dataclass(frozen=True)
class OverlapReport:
    """Each pair is for the left stream and the right."""

    names: tuple[str, str]
    by: tuple[str, ...]
    shared: int
    """The distinct records, or keys, that both have."""
    records: tuple[int, int]
    overlapping: tuple[int, int]
    """The records that the other side has too, with their repeats."""
    examples: list[SharedRecord]

    def summary(self) -> str:
        noun = "value" if self.by else "record"
        what = counted(self.shared, f"distinct {noun}") if self.shared else f"no {noun}"
        of = f" of {','.join(self.by)}" if self.by else ""
        summary = f"{self.names[0]} and {self.names[1]} share {what}{of}"
        if not self.shared:
            return summary
        first, second = (
            f"{part} of {whole}" for part, whole in zip(self.overlapping, self.records, strict=True)
        )
        return f"{summary}: {first} records in the first, {second} in the second"

    def to_json(self) -> dict[str, Any]:
        sides = zip(self.names, self.records, self.overlapping, strict=True)
        return {
            "shared": self.shared,
            "by": list(self.by) or None,
            "inputs": [
                dict(zip(("name", "records", "overlapping"), side, strict=True)) for side in sides
            ],
            "examples": [example._asdict() for example in self.examples],
        }


def overlap(left: Stream, right: Stream, by: Sequence[str], limit: int) -> OverlapReport:
    left.require_finite("overlap")
    right.require_finite("overlap")
    seen = [EMPTY_PROFILE, EMPTY_PROFILE]
    sides = [
        with_peek(requiring_keys(stream, by), partial(seen.__setitem__, side))
        for side, stream in enumerate((left, right))
    ]
    found = match_streams(Comparer(sides[0], sides[1], by), limit)
    examples = [
        SharedRecord(match.preview, *(describe_origin(origin) for origin in match.first if origin))
        for match in found.shared_examples
    ]
    names = (name_of(left), name_of(right))
    if not all(found.records):
        left.settings.warn(f"{names[found.records.index(0)]} has no records, so none can be shared")
    elif not found.shared and (reason := why_none_match(seen, names, by)):
        left.settings.warn(reason)
    return OverlapReport(names, tuple(by), found.shared, found.records, found.in_shared, examples)
