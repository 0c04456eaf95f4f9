"""Makes rows of a function's results, each with its note of what the function changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.python_values import as_mapping, is_tuple_of_arrays, packed_with_times
from dscli.kernel import Fault, Rows
from dscli.nodes.randomness import generators
from dscli.operations.map.calls import Caller
from dscli.operations.map.changes import NOTE, RESULT, Comparison, Watched
from dscli.operations.unbatch import unbatched

_BATCHES = dict, list, tuple, np.ndarray


@dataclass
class Mapper(Caller):
    watched: Sequence[Watched]

    operation = "map"

    def pieces(self, given: Any, own: Rows, position: int) -> Iterator[tuple[Any, int]]:
        function, yields = self.ready
        comparison = Comparison(self.watched, given, self.batch_size is not None)
        # A batch has the numbers of its first record.
        results = function(given, *generators(own[:1])) if self.random else function(given)
        for result in results if yields else [results]:
            # Packed at once, since a function may reuse what it has returned.
            noted = self._noted(as_mapping(result), own[:1], comparison)
            yield noted, noted[1].footprint

    def joined(self, pieces: list[tuple[str, Rows]]) -> Rows:
        runs = groupby(pieces, itemgetter(0))
        noted = [_noting(note)(kernel.join_rows(rows for _, rows in run)) for note, run in runs]
        return kernel.join_rows(noted).copy()

    def _noted(self, result: Any, origin: Rows, comparison: Comparison) -> tuple[str, Rows]:
        try:
            if self.batch_size and (not isinstance(result, _BATCHES) or is_tuple_of_arrays(result)):
                raise TypeError(f"with --batch-size it is a dict of arrays, not {result!r:.40}")
            rows, times = packed_with_times(result, origin, computed=True)
        except (TypeError, ValueError) as error:
            raise self.refusal(f"the result of map is no record: {error}", origin) from None
        return comparison.note(result, times), _unbatched(rows) if self.batch_size else rows


@lru_cache(maxsize=256)
def _noting(note: str) -> kernel.Converter:
    text = kernel.from_python([note]).to_list()[0]
    return kernel.nest_under(RESULT).then(kernel.fill_field(NOTE, text, text, False))


def _unbatched(batch: Rows) -> Rows:
    try:
        return kernel.join_rows(list(unbatched(batch)))
    except Fault as fault:  # its advice is for unbatch
        found = fault.message.partition(";")[0]
        cause = f"with --batch-size, the result of map needs arrays of one length: {found}"
        raise Fault(fault.code, cause, fault.field, fault.origin, batch[:0]) from None
