"""On a cluster: the one keyed exchange, and the ways to choose its ranges.

Each share is sorted, and cut at the same bounds into partitions. The partitions in order are then
the whole stream, sorted stably, and rows keep their keys.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TypeAlias

from dscli.batch.sorting import sorted_by_key
from dscli.kernel import Rows, count_parts, join_rows, key_at, key_by_numbers, strip_keys
from dscli.nodes.positions import Starts
from dscli.nodes.shares import Later, cluster_of, number_of, shares_of, whole_by_shares
from dscli.nodes.stream import Epoch, Shares, Stream

Bound: TypeAlias = tuple[bytes, int]
"""A partition's first key, and the first share whose rows of just that key it gets."""
_SAMPLES = 128  # at most, from each share
_LONGEST_BOUND = 1024


def exchanged(keyed: Stream, bounds: Later[Sequence[Bound]]) -> Stream:
    """`bounds` has the start of every partition but the first."""

    def cut(epoch: Epoch) -> Iterator[tuple[int, Rows]]:
        share, known = number_of(epoch), bounds()

        def partition_at(rows: Rows, at: int) -> int:
            return bisect_right(known, (key_at(rows, at), share))

        with (
            keyed.open(epoch) as batches,
            closing(sorted_by_key(batches, keyed.settings)) as ranked,
        ):
            for rows in ranked:
                while rows:
                    partition = partition_at(rows, 0)
                    stop = bisect_right(
                        range(len(rows)), partition, key=partial(partition_at, rows)
                    )
                    yield partition, rows[:stop]
                    rows = rows[stop:]

    return cluster_of(keyed).scatter(keyed, cut, lambda: len(bounds()) + 1)


def by_hash(*keyed: Stream) -> list[Stream]:
    """For keys that start with 8 uniform bytes. Rows that are equal in those meet in one share."""
    cluster = cluster_of(keyed[0])

    def even() -> list[Bound]:
        count = cluster.partition_count([n for each in keyed for n in shares_of(each).sizes()])
        return [(((number << 64) // count).to_bytes(8, "big"), 0) for number in range(1, count)]

    bounds = cluster.agreed(even)
    return [exchanged(each, bounds) for each in keyed]


def by_range(keyed: Stream, *, together: bool) -> Stream:
    """For any keys, which a first pass samples. Equal ones may be divided, unless `together`."""
    cluster = cluster_of(keyed)

    def choose(samples: list[tuple[list[bytes], int]]) -> list[Bound]:
        weighed = sorted(
            ((key, 0 if together else share), stride)
            for share, (keys, stride) in enumerate(samples)
            for key in keys
        )
        ends = list(accumulate(stride for _, stride in weighed))
        count = cluster.partition_count([len(keys) * stride for keys, stride in samples])
        places = (bisect_left(ends, ends[-1] * n // count) for n in range(1, count * bool(ends)))
        return sorted({weighed[at][0] for at in places})

    return exchanged(keyed, cluster.survey(keyed, lambda epoch: _sample(keyed, epoch), choose))


def _sample(keyed: Stream, epoch: Epoch) -> tuple[list[bytes], int]:
    """A key for every so many bytes of rows."""
    keys: list[bytes] = []
    stride, size = 1, 0
    for rows in filter(None, keyed.batches(epoch)):
        start, size = size, size + rows.footprint
        while size > stride * _SAMPLES:
            keys, stride = keys[::2], 2 * stride
        for offset in range(len(keys) * stride, size, stride):
            at = (offset - start) * len(rows) // (size - start)
            keys.append(key_at(rows, at)[:_LONGEST_BOUND])
    return keys, stride


def sent_home(by_position: Stream, starts: Starts) -> Stream:
    """Rows that are keyed by positions go to the shares in which those lie, in order."""
    return exchanged(by_position, lambda: [(at.to_bytes(8, "big"), 0) for at in starts()[1:-1]])


def by_part(stream: Stream) -> Stream:
    """Each part of a split has shares of its own, as many as the stream had, part after part."""
    parts, sizes = range(len(stream.parts)), shares_of(stream).sizes

    def add_keys(rows: Rows) -> Rows:
        return join_rows(
            key_by_numbers(rows.of_part(part), part.to_bytes(8, "little") * count)
            for part, count in count_parts(rows).items()
        )

    def bounds() -> list[Bound]:
        return [(part.to_bytes(8, "big"), n) for part in parts for n in range(len(sizes()))][1:]

    return replace(exchanged(stream.map(add_keys), bounds).map(strip_keys), count=stream.count)


def stored(stream: Stream, wanted: Callable[[], bool] = lambda: True) -> Stream:
    """The same shares, made once and then read from temporary files, if the client wants that."""
    cluster, sizes = cluster_of(stream), shares_of(stream).sizes

    def cut(epoch: Epoch) -> Iterator[tuple[int, Rows]]:
        with stream.open(epoch) as batches:
            yield from ((number_of(epoch), rows) for rows in batches if rows)

    is_kept = cluster.agreed(wanted)
    with cluster.only_if(is_kept):
        kept = cluster.scatter(stream, cut, lambda: len(sizes()))
    return replace(either(is_kept, kept, stream), count=stream.count)


def either(condition: Later[bool], first: Stream, second: Stream) -> Stream:
    """Two ways to make the same records: the first if the condition turns out to hold."""

    def chosen() -> Stream:
        return first if condition() else second

    def counts() -> Sequence[int] | None:
        return known() if (known := chosen().share_counts) else None

    shares = Shares(cluster_of(second), lambda: shares_of(chosen()).sizes())
    return whole_by_shares(
        second.derive(lambda epoch: chosen().batches(epoch), shares=shares, share_counts=counts)
    )
