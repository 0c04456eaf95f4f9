"""What a stream's values look like, path by path."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.kernel import Origin
from dscli.runtime.origins import describe_origin
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, FLOATS, INTEGERS


class Observation(NamedTuple):
    """How often one kind of value was seen, and the first of them."""

    times: int
    origin: Origin
    example: str

    def __str__(self) -> str:
        return f"{self.example} at {describe_origin(self.origin)}"


class Extent(NamedTuple):
    least: int
    most: int
    total: int
    least_at: Origin
    most_at: Origin


@dataclass(frozen=True)
class Profile:
    """The values seen at one path."""

    count: int
    observations: dict[str, Observation]
    """In order of first appearance, by kind: a dtype, "number" (a JSON float or huge integer),
    "null", "list" or "object". The traits of `kernel/reports/profile.hpp` stand among them."""
    lengths: Extent | None
    text_bytes: Extent | None
    most_characters: int
    least: int | float | None
    most: int | float | None
    total: float
    item: "Profile | None"
    fields: dict[str, "Profile"]
    infinities: int = 0
    """`least`, `most` and `total` leave these out, and NaNs."""
    squares: float = dataclasses.field(default=math.nan, compare=False, repr=False)
    """The sum of the squared distances from the mean."""

    @staticmethod
    def from_report(report: dict[str, Any]) -> "Profile":
        nested = {
            "observations": {
                kind: Observation(*observation)
                for kind, observation in report["observations"].items()
            },
            "lengths": report["lengths"] and Extent(*report["lengths"]),
            "text_bytes": report["text_bytes"] and Extent(*report["text_bytes"]),
            "item": report["item"] and Profile.from_report(report["item"]),
            "fields": {name: Profile.from_report(one) for name, one in report["fields"].items()},
        }
        return Profile(**{**report, **nested})

    def times(self, kind: str) -> int:
        return self.observations[kind].times if kind in self.observations else 0

    @property
    def finite(self) -> int:
        """How many real numbers there are, without NaNs and infinities."""
        reals = sum(map(self.times, (*INTEGERS, *FLOATS, "number")))
        return reals - self.times("nan") - self.infinities

    def paths(self, parent: str = "") -> Iterator[str]:
        """Every field's path, parents first."""
        if not parent and self.count > self.times("object"):
            yield BARE_NAME
        if self.item:
            yield from self.item.paths(parent or BARE_NAME)
        for name, field in self.fields.items():
            yield join_path(parent, name)
            yield from field.paths(join_path(parent, name) or "/")


EMPTY_PROFILE = Profile(0, {}, None, None, 0, None, None, 0.0, None, {})
