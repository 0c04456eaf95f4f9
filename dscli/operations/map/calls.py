"""Calls a function on rows, and makes rows of its results."""

import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.python_values import as_mapping, is_tuple_of_arrays, packed_with_times, records_in
from dscli.kernel import Fault, Rows
from dscli.nodes.stream import Stream, Task, Work
from dscli.operations.map.changes import NOTE, RESULT, Comparison, Watched
from dscli.operations.map.function import instance_of, yields
from dscli.operations.unbatch import unbatched
from dscli.runtime.origins import pass_untranslated
from dscli.runtime.pace import PORTION_SECONDS, Pace
from dscli.runtime.settings import BATCH_BYTES

_CONFLICT = 4
_BATCHES = dict, list, tuple, np.ndarray


def in_growing_portions(step: Callable[[Rows], Batches]) -> Work:
    """It gets a few rows at first, so that a reader who stops early costs few calls."""

    def work(task: Task, stream: Stream) -> Batches:
        pace = Pace()
        with stream.open(task) as batches:
            for rows in batches:
                if not rows:
                    yield rows
                while rows:
                    portion, rows = rows[: pace.size], rows[pace.size :]
                    yield from step(portion)
                    pace.observe(len(portion), 0, 0)

    return work


class Caller:
    """After an exception, `position` is that of the row for which the function raised it."""

    def __init__(
        self, function: Callable[[Any], Any], is_batched: bool, watched: Sequence[Watched]
    ) -> None:
        self._yields, self._is_batched, self._watched = yields(function), is_batched, watched
        self._function = instance_of(function)
        self.position = 0

    def results(self, rows: Rows) -> Batches:
        """Each with its note. What was made before a failure comes first."""
        made: list[tuple[str, Rows]] = []
        size, started = 0, time.monotonic()
        try:
            for at, record in enumerate(records_in(rows)):
                self.position = at  # several tasks may share one caller
                comparison = Comparison(self._watched, record, self._is_batched)
                origin, returned = rows[at : at + 1], self._function(record)
                for result in returned if self._yields else [returned]:
                    # Packed at once, since a function may reuse what it has returned.
                    made.append(self._noted(as_mapping(result), origin, comparison))
                    size += made[-1][1].footprint
                    if size > BATCH_BYTES or time.monotonic() - started > PORTION_SECONDS:
                        ready, made, size = made, [], 0
                        yield from _joined(ready)
                        started = time.monotonic()
        except (Exception, SystemExit):
            yield from _joined(made)
            raise
        yield from _joined(made)

    def _noted(self, result: Any, origin: Rows, comparison: Comparison) -> tuple[str, Rows]:
        try:
            if self._is_batched and (
                not isinstance(result, _BATCHES) or is_tuple_of_arrays(result)
            ):
                raise TypeError(f"with --batch-size it is a dict of arrays, not {result!r:.40}")
            rows, times = packed_with_times(result, origin, computed=True)
        except (TypeError, ValueError) as error:
            cause = f"the result of map is no record: {error}"
            raise Fault(_CONFLICT, cause, "", origin.origin(0), origin[:0]) from None
        return comparison.note(result, times), _unbatched(rows) if self._is_batched else rows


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


def _joined(made: list[tuple[str, Rows]]) -> Batches:
    runs = groupby(made, itemgetter(0))
    noted = [_noting(note)(kernel.join_rows(rows for _, rows in run)) for note, run in runs]
    if rows := kernel.join_rows(noted):
        yield rows.copy()


def in_this_process(
    function: Callable[[Any], Any], is_batched: bool, watched: Sequence[Watched]
) -> Work:
    caller = cache(lambda: Caller(function, is_batched, watched))

    def results(rows: Rows) -> Batches:
        with pass_untranslated():
            yield from caller().results(rows)

    return in_growing_portions(results)
