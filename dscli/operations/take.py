"""Skips, steps, and then stops reading."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

from dscli.batch.batches import Batches, limited, skipping, strided
from dscli.kernel import Rows
from dscli.nodes.stream import Epoch, Stream
from dscli.operations.base import Operation, Scope
from dscli.runtime.errors import require_count, require_positive
from dscli.runtime.options import option
from dscli.runtime.text import counted


@dataclass(frozen=True)
class Take(Operation):
    """Skips records, steps through the rest, and then stops reading.

    Example:
        dscli take train.tfrecord --skip 1000 --step 10 -n 50

    Memory: streams.
    """

    count: Annotated[int | None, option("--count, -n N", "Stop after N. Default: all.")] = None
    skip: Annotated[int, option("--skip K", "Leave out the first K records.")] = 0
    step: Annotated[int, option("--step S", "Keep one record in every S.")] = 1

    scope = Scope.EXCHANGE
    fields = ()

    def build(self, stream: Stream) -> Stream:
        count, skip, step = self.count, self.skip, self.step
        require_count("--count", count)
        require_count("--skip", skip)
        require_positive("--step", step)

        def noting_end(batches: Batches) -> Batches:
            total = 0
            for rows in batches:
                total += len(rows)
                yield rows
            note_total(total)

        def note_total(total: int) -> None:
            if skip and total <= skip:
                has = counted(total, "record")
                stream.settings.note(f"--skip {skip} leaves nothing: the input has {has}")

        def source(epoch: Epoch) -> Batches:
            with stream.open(epoch) as batches:
                chosen: Iterable[Rows] = strided(skipping(noting_end(batches), skip), 0, step)
                yield from chosen if count is None else limited(chosen, count)

        left = None if stream.count is None else len(range(skip, stream.count, step)[:count])
        if stream.shares:
            from dscli.nodes.positions import sliced

            stop = None if count is None else skip + count * step
            return replace(sliced(stream, slice(skip, stop, step), note_total), count=left)
        return stream.derive(source, count=left, endless=stream.endless and count is None)


@dataclass(frozen=True)
class Head(Take):
    """The first 10 records: take, with a default count.

    Example:
        dscli head train.tfrecord -n 3

    Memory: streams.
    """

    count: Annotated[int, option("--count, -n N", "Stop after N. Default: 10.")] = 10
