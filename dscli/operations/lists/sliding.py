"""`batch --step`: windows that overlap or lie apart, as those of tf.data's window(size, shift)."""

from contextlib import closing

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, rows_before_error
from dscli.kernel import Rows, join_rows
from dscli.nodes.positions import Positions
from dscli.nodes.stream import Stream, Task
from dscli.operations.lists.transpose import transposed
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.types import UNSETTLED, VARIES

_NO_END = 2**63 - 1


def sliding(stream: Stream, size: int, step: int, drop_remainder: bool) -> Stream:
    values = stream.values()
    positions = Positions.of(values)

    def work(task: Task, values: Stream) -> Batches:
        """A partition makes the windows that start in it."""
        start, stop = positions.start(task), positions.stop(task)
        starts = range(start + -start % step, _NO_END if stop is None else stop, step)
        if starts:
            own = positions.between(task, values, starts[0], stop and starts[-1] + size)
            yield from _bundles(own, size, step, len(starts), drop_remainder)

    count, length = None, size if drop_remainder or stream.endless else UNSETTLED
    if stream.count is not None:
        full = len(range(0, stream.count - size + 1, step))
        count = full if drop_remainder else len(range(0, stream.count, step))
        length = size if count == full else stream.count if count == 1 else VARIES
    bundles = values.per_partition(work, needs=[positions], count=count)
    return transposed(bundles, length if length < 2**32 - 1 else VARIES)


def _bundles(batches: Batches, size: int, step: int, most: int, drop_remainder: bool) -> Batches:
    held: list[Rows] = []
    count = 0  # of rows from the next window's start on; negative while that lies ahead

    def emit(shortest: int) -> Batches:
        """A portion at a time, since the windows may be `size` times as large as their rows."""
        nonlocal count, most
        rest = join_rows(held)
        while wanted := min(most, len(range(0, count - shortest + 1, step))):
            arguments = rest[len(rest) - count :], size, step, wanted, BATCH_BYTES
            for made in rows_before_error(kernel.bundle_windows, *arguments):
                count, most = count - len(made) * step, most - len(made)
                yield made
        held[:] = [rest[len(rest) - count :].copy()] if count > 0 else []

    with closing(batches):
        for rows in batches:
            if not rows:
                yield PAUSE
            elif (count := count + len(rows)) > 0:
                held.append(rows)
                if count >= size:
                    yield from emit(size)
    if not drop_remainder:
        yield from emit(1)
