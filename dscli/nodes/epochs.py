"""On a cluster: several epochs as one stream."""

from collections.abc import Sequence
from itertools import pairwise

from dscli.batch.batches import Batches
from dscli.nodes.positions import counted_starts
from dscli.nodes.shares import cluster_of, number_of, of_share, shares_of
from dscli.nodes.stream import Epoch, Shares, Stream


def in_turn(epochs: Sequence[Stream], times: int) -> Stream:
    """All of them, so many times. As on one machine, an empty epoch is the last."""
    first, cluster = epochs[0], cluster_of(epochs[0])
    every = [counted_starts(each) for each in epochs]

    def divide() -> tuple[list[tuple[int, int]], list[int], list[int], list[int]]:
        """The shares of one round, and then the cuts, counts and sizes of runs of shares."""
        given = next((at for at, starts in enumerate(every) if not starts()[-1]), len(every))
        shares = [(at, n) for at in range(given) for n in range(len(every[at]()) - 1)]
        counts = [every[at]()[n + 1] - every[at]()[n] for at, n in shares]
        sizes = [size for each in epochs[:given] for size in shares_of(each).sizes()]
        total = len(shares) * times
        runs = max(1, min(total, cluster.partition_count([sum(sizes) * times])))
        cuts = [total * run // runs for run in range(runs + 1)]

        def summed(numbers: list[int]) -> list[int]:
            places = (divmod(cut, len(numbers) or 1) for cut in cuts)
            ends = [rounds * sum(numbers) + sum(numbers[:rest]) for rounds, rest in places]
            return [stop - start for start, stop in pairwise(ends)]

        return shares, cuts, summed(counts), summed(sizes)

    division = cluster.agreed(divide)

    def source(epoch: Epoch) -> Batches:
        (shares, cuts, _, _), own = division(), number_of(epoch)
        for place in range(cuts[own], cuts[own + 1]):
            at, number = shares[place % len(shares)]
            yield from epochs[at].batches(of_share(epoch, number))

    return first.derive(
        source,
        count=None if first.count is None else first.count * len(epochs) * times,
        shares=Shares(cluster, lambda: division()[3]),
        share_counts=lambda: division()[2],
    )
