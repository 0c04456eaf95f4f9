"""On a cluster: lets several tasks share one key, by cutting its rows between its windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import chain

from dscli.batch.batches import Batches, skipping
from dscli.kernel import key_at
from dscli.nodes.positions import between, counted_starts
from dscli.nodes.shares import cluster_of, number_of
from dscli.nodes.stream import Epoch, Stream

_Ends = list[tuple[bytes, int, int]]
"""The first key of a share and its last, each with the range of its rows there."""


def by_whole_windows(
    in_order: Stream,
    size_of: Callable[[bytes], int],
    join: Callable[[Batches], Batches],
    needs_first: Callable[[], bool],
) -> Stream:
    """What `join` makes of sorted rows: one row for each window.

    If it `needs_first`, it sees a key's first window too, which tells when that key was first seen.
    """
    starts = counted_starts(in_order)

    def cut(by_share: list[_Ends]) -> list[tuple[int, range]]:
        """Where each share starts, and the first window of a key that it starts inside."""
        spans: dict[bytes, range] = {}
        for start, ends in zip(starts(), by_share, strict=False):
            for key, first, stop in ends:
                spans[key] = range(
                    spans[key].start if key in spans else start + first, start + stop
                )
        cuts = [(starts()[-1], range(0))]
        for start, ends in reversed(list(zip(starts(), by_share, strict=False))):
            if not ends:
                cuts.append(cuts[-1])
                continue
            span, size = spans[ends[0][0]], size_of(ends[0][0])
            at = min(span.stop, start + (span.start - start) % size)
            cuts.append((at, span[: size * (span.start < at < span.stop)]))
        return cuts[::-1]

    cuts = cluster_of(in_order).survey(in_order, partial(_ends, in_order), cut)

    def source(epoch: Epoch) -> Batches:
        (start, first), (stop, _) = cuts()[number_of(epoch) : number_of(epoch) + 2]
        first = first if needs_first() else range(0)
        ranges = [(first.start, first.stop), (start, stop)]
        rows = chain.from_iterable(between(in_order, starts(), epoch, *each) for each in ranges)
        yield from filter(None, skipping(join(batch for batch in rows), bool(first)))

    return in_order.derive(source)


def _ends(in_order: Stream, epoch: Epoch) -> _Ends:
    first = last = None
    leading = last_start = count = 0
    for rows in filter(None, in_order.batches(epoch)):
        key, places = partial(key_at, rows), range(len(rows))
        first = key(0) if first is None else first
        leading += bisect_right(places, first, key=key)
        if key(places[-1]) != last:
            last = key(places[-1])
            last_start = count + bisect_left(places, last, key=key)
        count += len(rows)
    return [] if first is None or last is None else [(first, 0, leading), (last, last_start, count)]
