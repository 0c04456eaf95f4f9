"""`batch`: every N records become one."""

from dataclasses import dataclass
from typing import Annotated

from dscli import kernel
from dscli.batch.codec import VALUES
from dscli.batch.steps import apply_steps
from dscli.kernel import Rows
from dscli.nodes.positions import Positions
from dscli.nodes.stream import Stream
from dscli.operations.base import Scope
from dscli.operations.lists.bucket import bucket
from dscli.operations.lists.padded import Padded
from dscli.operations.lists.sliding import sliding
from dscli.operations.lists.transpose import transposed
from dscli.runtime.errors import UsageError, require_positive
from dscli.runtime.options import option
from dscli.schema.types import UNSETTLED, VARIES


def _integers(flag: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise UsageError(f"{flag} takes whole numbers, not '{text}'") from None


@dataclass(frozen=True)
class Batch(Padded):
    """Every N records become one, each field gaining a leading axis.

    Lists of unequal length stay ragged unless they are padded. With --step,
    the batches are windows that overlap or lie apart, as time series need.

    Each option of padding implies --pad, which pads with 0, false or "", and labels with -100. It
    leaves alone a declared fixed shape, unless --pad-to names it, and a list inside a loose JSON
    object.

    A bucket's batch comes when it is full, and what is left comes last, shortest first, as in
    tf.data. --bucket-by takes a list, text, or a length. An object becomes an object of lists,
    unless some record lacks it.

    Example:
        dscli batch train.tfrecord --size 32 --pad --drop-remainder
        dscli batch readings.csv --size 24 --step 6 --drop-remainder

    Memory: streams, a few batches at a time.
    """

    sizes: Annotated[
        tuple[int, ...],
        option("--size N", "Records in each batch; or one N per bucket: 4,2,1.", parse=_integers),
    ]
    drop_remainder: Annotated[bool, option("--drop-remainder", "Drop the last, short ones.")] = (
        False
    )
    bucket_by: Annotated[
        str | None, option("--bucket-by F", "Batch records whose F has a similar length.")
    ] = None
    boundaries: Annotated[
        tuple[int, ...],
        option("--boundaries 8,32", "The lengths at which a new bucket starts.", parse=_integers),
    ] = ()
    step: Annotated[
        int | None, option("--step S", "Start a batch every S records. Default: the size.")
    ] = None

    scope = Scope.EXCHANGE

    def build(self, stream: Stream) -> Stream:
        if self.bucket_by is None and (self.boundaries or len(self.sizes) != 1):
            given = "--boundaries" if self.boundaries else "a list of sizes"
            raise UsageError(f"{given} needs --bucket-by")
        if self.bucket_by is not None and self.step is not None:
            raise UsageError("--step needs consecutive records, so it cannot go with --bucket-by")
        require_positive("--size", *self.sizes)
        require_positive("--step", self.step)
        return self.padded(stream, self._batched)

    def _batched(self, stream: Stream) -> Stream:
        if self.step is not None and self.step != self.sizes[0]:
            return sliding(stream, self.sizes[0], self.step, self.drop_remainder)
        if self.bucket_by is None:
            return _consecutive(stream, self.sizes[0], self.drop_remainder)
        return bucket(stream, self.bucket_by, self.boundaries, self.sizes, self.drop_remainder)


def _consecutive(stream: Stream, size: int, drop_remainder: bool) -> Stream:
    runs = Positions.of(stream).in_runs(stream, size, drop_remainder)
    decoder = stream.codec.decoder()

    def bundle(rows: Rows) -> Rows:
        values, fault = apply_steps([decoder], rows)
        if not fault:
            return kernel.bundle_runs(values, size)
        fault.sound = kernel.bundle_runs(values[: len(values) - len(values) % size], size)
        raise fault

    count, length = None, size if drop_remainder or stream.endless else UNSETTLED
    if stream.count is not None:
        count = stream.count // size if drop_remainder else -(-stream.count // size)
        is_even = drop_remainder or stream.count % size == 0
        length = size if is_even else stream.count if count == 1 else VARIES
    bundles = runs.map(bundle, codec=VALUES, count=count)
    return transposed(bundles, length if length < 2**32 - 1 else VARIES)
