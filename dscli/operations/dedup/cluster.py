"""`dedup` on a cluster. Keys travel, and records stay in their shares."""

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.nodes.marks import keys_by_hash, marked
from dscli.nodes.positions import each_share, spaced_starts
from dscli.nodes.stream import Stream


def first_of_each_key(stream: Stream, keyed: Stream) -> Stream:
    def firsts(numbered: Batches) -> Batches:
        yield from map(kernel.Deduplicator().keep_sorted, numbered)

    starts = spaced_starts(stream)
    marks = each_share(keys_by_hash(keyed, starts, 0), firsts)
    return marked(
        stream, starts, marks, lambda rows, own, _: kernel.take_rows(rows, own.data).copy()
    )
