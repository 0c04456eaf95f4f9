"""What later nodes let a reader leave out. A reader is free to ignore it."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple, Protocol, TypeAlias

from dscli.schema.types import Type

Bounds: TypeAlias = tuple[Any, Any] | None
"""Of some values of a field: text as bytes, and times as counts. Both may be NaN. None is null."""
Outcomes: TypeAlias = set[bool | None]
"""What a test may give. None is an error."""
_MOST_CASES = 256


class Predicate(Protocol):
    """A test that a `filter` applies after the read, and that a reader can reason about."""

    @property
    def text(self) -> str: ...

    @property
    def fields(self) -> Mapping[str, Type]:
        """The top-level scalars that it reads."""

    def outcomes(self, bounds: Mapping[str, Bounds]) -> Outcomes:
        """At least all that it gives for records within these bounds."""


class Pushdown(NamedTuple):
    fields: tuple[str, ...] | None = None
    """The paths of all that will be used. None is all."""
    predicates: tuple[Predicate, ...] = ()
    """They are applied in turn, each to the records that passed those before it."""

    def rules_out(self, cases: Mapping[str, Sequence[Bounds]]) -> bool:
        """Whether records are dropped without an error, if each field is in one of its cases.

        Nulls are a case of their own, so that `x is not None and x < 3` is seen to be safe.
        """

        def is_dropped(case: tuple[Bounds, ...]) -> bool:
            for predicate in self.predicates:
                found = predicate.outcomes(dict(zip(cases, case, strict=True)))
                if None in found or True not in found:
                    return found == {False}
            return False

        is_few = prod(map(len, cases.values())) <= _MOST_CASES
        return is_few and all(map(is_dropped, product(*cases.values())))


EVERYTHING = Pushdown()
