"""Exchanges of keys alone: what is decided about a record comes back to it as its mark."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches
from dscli.batch.keyed import keys_in
from dscli.batch.steps import ColumnStep
from dscli.kernel import Rows
from dscli.nodes.exchange import by, exchanged
from dscli.nodes.positions import Positions, positioned, spaced_start
from dscli.nodes.stream import NO_FIELDS, PASSED_ON, Stream, Task
from dscli.runtime.errors import StorageError

Indexes = np.ndarray[Any, np.dtype[np.int64]]


def blanks(count: int) -> Rows:
    return kernel.rows_from_fixed(b"", 0, count, 0, 0, 0)


def numbered_keys(keyed: Stream, positions: Positions | None, seed: int) -> Stream:
    """Numbered rows with nothing after their positions, whose keys start with a hash."""

    def number(task: Task, rows: Rows, position: int) -> Rows:
        bare = kernel.key_by_rows(blanks(len(rows)), kernel.keys_of(rows, 0))
        return kernel.number_rows(bare, seed, position)

    keys = keyed.map(ColumnStep(lambda rows: rows, keys_in), NO_FIELDS)
    return positioned(keys, positions, number)


def marked(
    stream: Stream,
    positions: Positions | None,
    marks: Stream,
    apply: Callable[[Rows, Indexes, Rows], Rows],
    reason: str = "",
) -> Stream:
    """`marks` are keyed by position. `apply` gets a batch, its marks' indexes, and those marks.

    Given a `reason`, it keeps some records as they are, and the others count as dropped.
    """

    def work(task: Task, stream: Stream, home: Stream) -> Batches:
        start = position = positions.start(task) if positions else spaced_start(task)
        # The marks come of an earlier pass over the same records.
        with home.open(task._replace(replay=True)) as upcoming, stream.open(task) as batches:
            held, places = PAUSE, np.zeros(0, np.int64)

            def reach(end: int) -> None:
                nonlocal held, places
                while (not held or places[-1] < end) and (more := next(upcoming, None)):
                    numbers = np.frombuffer(kernel.keys_of(more, 0).joined(), ">i8")
                    held = kernel.join_rows([held.copy(), more])
                    places = np.concatenate([places, numbers])

            reach(position)
            for rows in filter(None, batches):
                reach(end := position + len(rows))
                count = int(places.searchsorted(end))
                made = apply(rows, places[:count] - position, held[:count])
                if reason and task.drop:
                    task.drop(kernel.rows_without(rows, made), reason)
                if made:
                    yield made
                held, places, position = held[count:], places[count:], end
        if positions and position - start != positions.length(task):
            raise StorageError("the records changed between two passes over them")

    home = exchanged(marks, by("home", stream, positions=positions), sorts_at_once=2)
    return stream.per_partition(work, home, fields=PASSED_ON, needs=filter(None, [positions]))
