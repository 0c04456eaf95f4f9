"""Skips, steps, and then stops reading."""

from collections.abc import Iterable

from dscli.kernel import Rows
from dscli.runtime.errors import require_count, require_positive
from dscli.stream.stream import Batches, Epoch, Stream, limited, strided


def take(stream: Stream, count: int | None = None, *, skip: int = 0, step: int = 1) -> Stream:
    require_count("--count", count)
    require_count("--skip", skip)
    require_positive("--step", step)

    def source(epoch: Epoch) -> Batches:
        with stream.open(epoch) as batches:
            chosen: Iterable[Rows] = strided(batches, skip, step)
            yield from chosen if count is None else limited(chosen, count)

    left = None if stream.count is None else len(range(skip, stream.count, step)[:count])
    return stream.derive(source, count=left, endless=stream.endless and count is None)
