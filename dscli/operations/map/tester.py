"""Takes a function's results as verdicts on the records that it was given."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dscli.kernel import Rows
from dscli.operations.map.calls import Caller


class Verdicts(NamedTuple):
    start: int
    """The position, in its portion, of the first record."""
    passed: bytes
    """1 or 0 for each."""


@dataclass
class Tester(Caller):
    operation = "filter"

    def pieces(self, given: Any, own: Rows, position: int) -> Iterator[tuple[Any, int]]:
        function, yields = self.ready
        result = list(function(given)) if yields and self.batch_size else function(given)
        yield (position, (self._truths if self.batch_size else self._truth)(result, own)), 0

    def joined(self, pieces: list[tuple[int, bytes]]) -> Verdicts:
        return Verdicts(pieces[0][0], b"".join(truths for _, truths in pieces))

    def _truth(self, result: Any, own: Rows) -> bytes:
        if isinstance(result, int | np.bool_):
            return b"\1" if result else b"\0"
        with suppress(ValueError, RuntimeError):  # an array of several has no truth
            if not result:
                return b"\0"
            # A score, a label or a record would always be true. Python's own filter allows those.
            is_as_python = not isinstance(self.function, str) and not self.ready[1]
            is_integer = _array(result).dtype.kind in "biu" and np.size(result) == 1
            if is_as_python or is_integer or isinstance(result, re.Match):
                return b"\1"
        cause = f"must return True or False, not {_shown(result)}; compare it, or write bool(...)"
        raise self.refusal(f"the function of filter {cause}", own)

    def _truths(self, result: Any, own: Rows) -> bytes:
        truths = _array(result)
        is_one_each = truths.size == len(own) and (truths.size == 1 or len(truths) == len(own))
        if truths.dtype.kind in "biu" and is_one_each:
            return bytes(truths.astype(bool).tobytes())
        if truths.ndim == 1 and len(truths) != len(own):
            cause = f"got a batch of {len(own)} from here on, and returned one of {len(truths)}"
        else:
            cause = f"must return True or False for each record of the batch, not {_shown(result)}"
        raise self.refusal(f"the function of filter {cause}", own)


def _array(result: Any) -> Any:
    try:
        return np.asarray(None if np.ma.is_masked(result) else result)
    except (TypeError, ValueError, RuntimeError):
        return np.asarray(None)


def _shown(result: Any) -> str:
    return " ".join(f"{result!r:.60}".split())
