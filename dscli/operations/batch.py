"""`batch`: every N records become one."""

from dscli import kernel
from dscli.kernel import Rows, join_rows
from dscli.operations.lists.transpose import transposed
from dscli.runtime.errors import require_positive
from dscli.schema.types import UNSETTLED, VARIES
from dscli.stream.codec import VALUES
from dscli.stream.stream import PAUSE, Batches, Epoch, Stream, apply_steps


def batch(stream: Stream, size: int, *, drop_remainder: bool = False) -> Stream:
    require_positive("--size", size)
    decoder = stream.codec.decoder()

    def whole_runs(epoch: Epoch) -> Batches:
        """Batches whose lengths are multiples of `size`, but for the last."""
        held: list[Rows] = []
        count = 0
        for rows in stream.batches(epoch):
            if not rows:
                yield PAUSE
                continue
            held.append(rows)
            count += len(rows)
            if count >= size:
                ready, count = join_rows(held), count % size
                held = [ready[len(ready) - count :].copy()] if count else []
                yield ready[: len(ready) - count]
        if held and not drop_remainder:
            yield join_rows(held)

    def bundle(rows: Rows) -> Rows:
        values, fault = apply_steps([decoder], rows)
        if not fault:
            return kernel.bundle_runs(values, size)
        fault.sound = kernel.bundle_runs(values[: len(values) - len(values) % size], size)
        raise fault

    count, length = None, size if drop_remainder or stream.endless else UNSETTLED
    if stream.count is not None:
        count = stream.count // size if drop_remainder else -(-stream.count // size)
        length = (
            size
            if drop_remainder or stream.count % size == 0
            else stream.count
            if count == 1
            else VARIES
        )
    return transposed(
        stream.derive(whole_runs, count=count).map(bundle, codec=VALUES),
        length if length < 2**32 - 1 else VARIES,
    )
