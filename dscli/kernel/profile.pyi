from typing import Any

from dscli.kernel.rows import Converter, Rows

class Observer:
    """Accumulates a profile of values. One thread at a time may use it."""

    def observe(self, rows: Rows, decode: Converter) -> None: ...
    def merge(self, later: Observer) -> None: ...
    def report(self) -> dict[str, Any]:
        """The tree that `dscli.core.profile.Profile` wraps."""

def sample_values(rows: Rows, decode: Converter, capacity: int) -> dict[str, Any]:
    """A tree of `item` and `fields`, like a profile's.

    Each node has a random sample, of at most `capacity`, of its packed `scalars` and of the
    `lengths` of its lists.
    """

def abridge(items: int, values: int) -> Converter:
    """Cuts each list to `items`, and each record to about `values` values."""
