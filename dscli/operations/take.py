"""Skips, steps, and then stops reading."""

from collections.abc import Iterable
from contextlib import closing
from typing import Annotated

from dscli.kernel import Rows
from dscli.operations.base import Operation, Scope
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import require_count, require_positive
from dscli.runtime.options import option
from dscli.runtime.text import counted
from dscli.stream.stream import Batches, Epoch, Stream, limited, skipping, strided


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

        def noting_end(batches: Batches, run_length: int = 1) -> Batches:
            total = 0
            for rows in batches:
                total += -(-len(rows) // run_length)
                yield rows
            note_total(total)

        def note_total(total: int) -> None:
            if skip and total <= skip:
                has = counted(total, "record")
                stream.settings.note(f"--skip {skip} leaves nothing: the input has {has}")

        def unskipped(epoch: Epoch) -> Batches:
            """The rows of the source, so that no skipped record is ever made of them."""
            assert stream.run_length
            with closing(stream.source(epoch)) as batches:
                yield from skipping(
                    noting_end(batches, stream.run_length), skip * stream.run_length
                )

        def source(epoch: Epoch) -> Batches:
            rest = replace(stream, source=unskipped) if stream.run_length else stream
            with rest.open(epoch) as batches:
                later = batches if stream.run_length else skipping(noting_end(batches), skip)
                chosen: Iterable[Rows] = strided(later, 0, step)
                yield from chosen if count is None else limited(chosen, count)

        left = None if stream.count is None else len(range(skip, stream.count, step)[:count])
        if stream.shares:
            from dscli.stream.positions import sliced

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
