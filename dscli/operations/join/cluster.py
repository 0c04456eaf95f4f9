"""`join` on a cluster. Each task reads all of a small second input; else both are exchanged."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.kernel import Rows
from dscli.nodes.exchanges import by_hash, either, sent_home
from dscli.nodes.positions import positioned, spaced_starts
from dscli.nodes.shares import Concluder, cluster_of, shares_of
from dscli.nodes.stream import Epoch, Stream
from dscli.operations.join.matching import Matcher, SortedBlocks
from dscli.runtime.errors import DscliError

_MOST_READ_WHOLE = 64 << 20
_Found = tuple[int, int, tuple[int, DscliError] | None]


class _Presorted(SortedBlocks):
    def arranged(self, numbered: Batches) -> Batches:
        return numbered


def matched(
    left: Stream,
    right: Stream,
    make_matcher: Callable[[], Matcher],
    against_whole: Callable[[Matcher, Epoch], Batches],
    conclude: Callable[[int, int], None],
    by_equality: bool,
) -> Stream:
    """Both sides are keyed, and `right` is stored. `conclude` gets the matched and unmatched."""
    cluster, settings = cluster_of(left), left.settings

    def add_up(by_share: list[_Found]) -> None:
        if refusals := [refused for _, _, refused in by_share if refused]:
            raise min(refusals, key=lambda refused: refused[0])[1]
        conclude(sum(found[0] for found in by_share), sum(found[1] for found in by_share))

    def matching(stream: Stream, match: Callable[[Matcher, Epoch], Batches]) -> Stream:
        concluder = Concluder(stream, add_up)

        def source(epoch: Epoch) -> Batches:
            yield from match(matcher := make_matcher(), epoch)
            concluder.add(epoch, (matcher.matched, matcher.unmatched, matcher.refused))

        return stream.derive(source)

    in_place = matching(left, against_whole)
    if not by_equality:
        return in_place
    is_large = cluster.agreed(
        lambda: sum(shares_of(right).sizes()) > min(settings.memory // 8, _MOST_READ_WHOLE)
    )
    with cluster.only_if(is_large):
        lefts, rights = by_hash(
            *(positioned(s, spaced_starts(s), _numbered) for s in (left, right))
        )
        results = matching(lefts, partial(_in_partition, lefts, rights))
        exchanged = sent_home(results, spaced_starts(left)).map(kernel.strip_keys)
    return either(is_large, exchanged, in_place)


def _numbered(keyed: Rows, position: int) -> Rows:
    return kernel.number_rows(keyed, 0, position)


def _in_partition(lefts: Stream, rights: Stream, matcher: Matcher, epoch: Epoch) -> Batches:
    with closing(_Presorted(lefts.settings)) as blocks:
        with rights.open(epoch) as batches:
            blocks.store(batches)
        with lefts.open(epoch) as batches:
            yield from matcher.by_position(batches, blocks)
