from typing import Any

from dscli.kernel.rows import Converter, Rows

class Observer:
    """Accumulates a profile of values. One thread at a time may use it."""

    def observe(self, rows: Rows, decode: Converter) -> None: ...
    def merge(self, later: Observer) -> None: ...
    def report(self) -> dict[str, Any]:
        """The tree that `dscli.core.profile.Profile` wraps."""
