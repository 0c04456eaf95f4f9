"""Parts of exact size on a cluster. Each draw depends on all before it, but on no record."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.nodes.keys import keyed
from dscli.nodes.marks import keys_by_hash, marked
from dscli.nodes.positions import counted_starts
from dscli.nodes.shares import cluster_of, number_of
from dscli.nodes.stream import Epoch, Stream
from dscli.operations.dealing import dealt_by_class

Dealer: TypeAlias = Callable[[Mapping[int, int], Mapping[int, int]], kernel.PartAssigner]
"""From the number of classes of each size: in all, and that are dealt before."""


def exact(stream: Stream, dealer_for: Dealer) -> Stream:
    """The client draws ahead, to find what each part is still owed where a share starts."""
    starts = counted_starts(stream)

    def draw_ahead() -> list[list[int]]:
        dealer = dealer_for({starts()[-1]: 1}, {})
        dealer.start_one_class(starts()[-1])
        return [dealer.skip(stop - start) for start, stop in pairwise([0, *starts()[:-1]])]

    quotas = cluster_of(stream).agreed(draw_ahead)

    def source(epoch: Epoch) -> Batches:
        number, dealer = number_of(epoch), dealer_for({starts()[-1]: 1}, {})
        dealer.resume(starts()[number], quotas()[number])
        with stream.open(epoch) as batches:
            for rows in batches:
                yield from rows_before_error(dealer.assign, rows)

    return stream.derive(source)


def stratified(stream: Stream, paths: Sequence[str], seed: int, dealer_for: Dealer) -> Stream:
    """The positions of each class meet in one task, which sends back their parts."""
    starts = counted_starts(stream)
    by_class = keys_by_hash(keyed(stream, paths), starts, seed)

    def histogram(epoch: Epoch) -> Counter[int]:
        classes = kernel.SortedClasses()
        for rows in by_class.batches(epoch):
            classes.add(rows)
        classes.finish()
        return Counter(classes.histogram())

    def running_totals(histograms: list[Counter[int]]) -> list[Counter[int]]:
        totals = list(accumulate(histograms, initial=Counter[int]()))
        dealer_for(totals[-1], {})  # for its warnings
        return totals

    before = cluster_of(stream).survey(by_class, histogram, running_totals)

    def marks(epoch: Epoch) -> Batches:
        dealer = dealer_for(before()[-1], before()[number_of(epoch)])
        with by_class.open(epoch) as batches:
            yield from dealt_by_class(batches, lambda own: dealer, stream.settings)

    return marked(
        stream, starts, by_class.derive(marks), lambda rows, _, own: kernel.in_parts_of(own, rows)
    )
