"""Records that are told their positions."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dscli.batch.batches import PAUSE, Batches, rows_before_error
from dscli.kernel import Buffer, Rows
from dscli.nodes.positions import Positions
from dscli.nodes.stream import Paths, PerPartition, Stream, Task

Numbered = Callable[[Rows, Buffer], Rows]
"""Gets rows and their int64 positions, and gives one row for each."""


@dataclass(eq=False)
class Enumerate(PerPartition):
    step: Numbered
    """Random access calls it with the positions that it looks up."""


def enumerated(stream: Stream, step: Numbered, fields: Paths, **changes: Any) -> Stream:
    positions = Positions.of(stream)

    def work(task: Task, stream: Stream) -> Batches:
        start = positions.start(task)
        with stream.open(task) as batches:
            for rows in batches:
                own = array("q", range(start, start := start + len(rows)))
                yield from rows_before_error(step, rows, memoryview(own)) if rows else [PAUSE]

    node = Enumerate((stream,), work, step, fields=fields, needs=(positions,), one_to_one=True)
    return stream.derive(node, **changes)
