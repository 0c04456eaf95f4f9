"""On a cluster: where each share stands in the whole stream, and shares that are cut anew."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import accumulate
from typing import TypeAlias

from dscli.batch.batches import Batches, limited, skipping, strided
from dscli.batch.sorting import map_positioned
from dscli.kernel import Rows
from dscli.nodes.shares import Later, cluster_of, number_of, of_share, shares_of
from dscli.nodes.stream import Epoch, Shares, Stream, merged

Starts: TypeAlias = Later[Sequence[int]]
"""The position at which each share starts, and then that at which the last one ends."""
_SPACING = 1 << 40


def counted_starts(stream: Stream) -> Starts:
    """It costs a pass, unless the shares' counts are known."""
    cluster, known = cluster_of(stream), stream.share_counts or (lambda: None)
    with cluster.only_if(lambda: known() is None):
        counts = cluster.survey(stream, lambda epoch: sum(stream.reduce_batches(len, epoch)), list)
    return cluster.agreed(lambda: [0, *accumulate(known() or counts())])


def spaced_starts(stream: Stream) -> Starts:
    """Positions with gaps between the shares, which tell the order and cost no pass."""
    sizes = shares_of(stream).sizes
    return lambda: range(0, (len(sizes()) + 1) * _SPACING, _SPACING)


def first_position(stream: Stream) -> Callable[[Epoch], int]:
    """Of what a pass reads: its share, or on one machine the whole."""
    if not stream.shares:
        return lambda epoch: 0
    starts = counted_starts(stream)
    return lambda epoch: starts()[number_of(epoch)]


def positioned(stream: Stream, starts: Starts, work: Callable[[Rows, int], Rows]) -> Stream:
    """`work` gets each batch, and the position of its first row."""

    def source(epoch: Epoch) -> Batches:
        start = starts()[number_of(epoch)]
        with stream.open(epoch) as batches:
            yield from map_positioned(
                lambda rows, at: work(rows, start + at), batches, stream.settings
            )

    return stream.derive(source)


def between(stream: Stream, starts: Sequence[int], epoch: Epoch, start: int, stop: int) -> Batches:
    """The records at these positions, from whichever shares hold them."""
    stop = min(stop, starts[-1])
    while start < stop:
        number = bisect_right(starts, start) - 1
        end = min(stop, starts[number + 1])
        with stream.open(of_share(epoch, number)) as batches:
            yield from limited(skipping(batches, start - starts[number]), end - start)
        start = end


def recut(stream: Stream, starts: Starts, cuts: Starts, shares: Shares | None = None) -> Stream:
    """The records from the first of `cuts` to the last, in shares that start there."""

    def source(epoch: Epoch) -> Batches:
        number = number_of(epoch)
        return between(stream, starts(), epoch, *cuts()[number : number + 2])

    return stream.derive(source, count=stream.count, shares=shares or stream.shares)


def in_runs_of(stream: Stream, size: int) -> Stream:
    """Every share starts at a multiple of `size`, so no run of that many lies in two."""
    starts = counted_starts(stream)
    return recut(stream, starts, lambda: [-(-start // size) * size for start in starts()])


def sliced(stream: Stream, where: slice, on_total: Callable[[int], None]) -> Stream:
    """The client calls `on_total` with the number of records that there were."""
    starts = counted_starts(stream)
    cluster_of(stream).agreed(lambda: on_total(starts()[-1]))

    def chosen(number: int) -> range:
        every = range(starts()[-1])[where]
        return every[slice(*(bisect_left(every, at) for at in starts()[number : number + 2]))]

    def source(epoch: Epoch) -> Batches:
        if own := chosen(number_of(epoch)):
            yield from strided(between(stream, starts(), epoch, own[0], own[-1] + 1), 0, own.step)

    return stream.derive(
        source, share_counts=lambda: [len(chosen(n)) for n in range(len(starts()) - 1)]
    )


def side_by_side(streams: Sequence[Stream]) -> tuple[list[Stream], Starts]:
    """All are cut where the first is. What some have beyond the shortest is in the last share."""
    every = [counted_starts(stream) for stream in streams]

    def cut() -> list[int]:
        shortest, longest = (end(starts()[-1] for starts in every) for end in (min, max))
        return [*(min(start, shortest) for start in every[0]()[:-1]), longest]

    cuts, shares = cluster_of(streams[0]).agreed(cut), streams[0].shares
    return [recut(*each, cuts, shares) for each in zip(streams, every, strict=True)], cuts


def chained(streams: Sequence[Stream], count: int | None = None) -> Stream:
    """One after another, with the shares of each in turn."""
    cluster = cluster_of(streams[0])
    streams = [stream if stream.shares else cluster.divided(stream) for stream in streams]
    every = [counted_starts(stream) for stream in streams]

    def source(epoch: Epoch) -> Batches:
        number = epoch.share.number if epoch.share else 0
        for stream in streams:
            if not epoch.share:
                yield from stream.batches(epoch)
                continue
            if 0 <= number < (width := len(shares_of(stream).sizes())):
                yield from stream.batches(of_share(epoch, number))
            number -= width

    def counts() -> list[int]:
        return [b - a for starts in every for a, b in zip(starts(), starts()[1:], strict=False)]

    shares = Shares(cluster, lambda: [size for one in streams for size in shares_of(one).sizes()])
    return merged(streams, source, count=count, shares=shares, share_counts=counts)


def each_share(stream: Stream, work: Callable[[Batches], Batches]) -> Stream:
    """What `work` makes of each share."""

    def source(epoch: Epoch) -> Batches:
        with stream.open(epoch) as batches, closing(work(batches)) as made:
            yield from filter(None, made)

    return stream.derive(source)
