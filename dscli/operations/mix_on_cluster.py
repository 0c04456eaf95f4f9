"""`mix` on a cluster. Each draw depends on all before it, but on no record.

So the local code mixes stand-ins, which only say whose they are. One task stores that order, and
each share then fetches the run of records that it needs from each input.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dscli.batch.batches import Batches
from dscli.batch.sorting import sorted_by_key
from dscli.kernel import Rows, key_by_numbers, rows_from_fixed, rows_from_list, strip_keys
from dscli.nodes.positions import between, counted_starts
from dscli.nodes.shares import cluster_of, shares_of
from dscli.nodes.stream import Epoch, Shares, Stream
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.settings import Reporter, Settings

_AT_ONCE = 1 << 16


def mixed(
    streams: Sequence[Stream],
    drawn: Sequence[int],
    steady: Sequence[bool],
    mix: Callable[[Sequence[Stream]], Stream],
) -> Stream:
    """Only the inputs whose numbers are `drawn` are read. `mix` is the local code."""
    whole = mix(streams)
    cluster, settings = cluster_of(whole), whole.settings
    starts = {number: counted_starts(streams[number]) for number in drawn}

    def count_of(number: int) -> int:
        return starts[number]()[-1] if number in starts else 0

    def draws(settings: Settings) -> Iterator[np.ndarray]:
        stand_ins = [_stand_in(each, n, count_of(n), settings) for n, each in enumerate(streams)]
        return (np.frombuffer(rows.joined(), "<u4") for rows in mix(stand_ins).batches(Epoch()))

    def tally(numbers: np.ndarray) -> np.ndarray:
        return np.bincount(numbers, minlength=len(streams)).astype("<i8")

    def draw_ahead() -> tuple[list[int], list[int]]:
        taken = sum(map(tally, draws(settings)), np.zeros(len(streams), "<i8")).tolist()
        for number in drawn:
            if taken[number] > count_of(number) and not steady[number]:
                raise UsageError(
                    f"with --cluster, mix --count cannot repeat input {number + 1}, whose epochs "
                    "may differ; repeat it often enough beforehand"
                )
        sizes = {n: sum(shares_of(streams[n]).sizes()) for n in drawn}
        size = sum(sizes[n] * taken[n] // (count_of(n) or 1) for n in drawn)
        count = max(1, min(sum(taken), cluster.partition_count([size])))
        return [sum(taken) * n // count for n in range(count + 1)], [size // count] * count

    division = cluster.agreed(draw_ahead)

    def cut(epoch: Epoch) -> Iterator[tuple[int, Rows]]:
        """For each share: what each input has given before it, and then its draws."""
        upcoming = draws(replace(settings, reporter=Reporter(), strict=False))
        taken, held = np.zeros(len(streams), "<i8"), np.zeros(0, "<u4")
        for share, (start, stop) in enumerate(pairwise(division()[0])):
            yield share, rows_from_list([taken.tobytes()])
            while start < stop:
                held = held if len(held) else next(upcoming)
                own, held = held[: stop - start], held[stop - start :]
                taken, start = taken + tally(own), start + len(own)
                yield share, rows_from_list([own.tobytes()])

    one_task = replace(whole, shares=Shares(cluster, lambda: [0]))
    order = cluster.scatter(one_task, cut, lambda: len(division()[1]))

    def placed(epoch: Epoch) -> Batches:
        stored = b"".join(rows.joined() for rows in order.batches(epoch))
        before = np.frombuffer(stored, "<i8", len(streams))
        numbers = np.frombuffer(stored, "<u4", offset=before.nbytes)
        for number in drawn:
            places, position = np.flatnonzero(numbers == number), int(before[number])
            while len(places):  # once for each epoch
                position %= count_of(number)
                stop = min(position + len(places), count_of(number))
                for rows in between(streams[number], starts[number](), epoch, position, stop):
                    yield key_by_numbers(rows, places[: len(rows)].tobytes())
                    places = places[len(rows) :]
                    position += len(rows)
                if position < stop:
                    raise StorageError("the inputs changed while they were being read")

    def source(epoch: Epoch) -> Batches:
        with closing(placed(epoch)) as keyed, closing(sorted_by_key(keyed, settings)) as ranked:
            yield from map(strip_keys, ranked)

    return whole.derive(
        source,
        count=whole.count,
        shares=Shares(cluster, lambda: division()[1]),
        share_counts=lambda: [stop - start for start, stop in pairwise(division()[0])],
    )


def _stand_in(stream: Stream, number: int, count: int, settings: Settings) -> Stream:
    def source(epoch: Epoch) -> Batches:
        most = min(count, _AT_ONCE)
        rows = rows_from_fixed(number.to_bytes(4, "little") * most, 4, most, 0, 0, 0)
        for start in range(0, count, _AT_ONCE):
            yield rows[: count - start]

    return stream.derive(source, count=count, steady=True, shares=None, settings=settings)
