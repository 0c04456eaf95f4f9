"""What later nodes let a reader leave out. A reader is free to ignore it."""

from typing import NamedTuple, Protocol


class Predicate(Protocol):
    """A test that a `filter` applies after the read, and that a reader can reason about."""

    @property
    def text(self) -> str: ...


class Pushdown(NamedTuple):
    fields: tuple[str, ...] | None = None
    """The paths of all that will be used. None is all."""
    predicates: tuple[Predicate, ...] = ()
    """They are applied in turn, each to the records that passed those before it."""


EVERYTHING = Pushdown()
