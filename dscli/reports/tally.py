"""Counts records by the values of some fields, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.kernel import Rows
from dscli.nodes.aggregate import Aggregate, StreamedAggregate, total
from dscli.nodes.exchange import broadcast, by, exchanged
from dscli.nodes.fields import requiring_fields
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.stream import Paths, Stream, Task
from dscli.reports.count import Count
from dscli.schema.conversions import as_iso_text, in_value_order
from dscli.schema.editing import type_of_field


def tallying(stream: Stream, paths: Sequence[str]) -> "Aggregate[Tallies]":
    stream.require_finite("count --by")
    stream = requiring_fields(stream, paths)
    decoder = stream.codec.decoder(paths)
    key = in_value_order(stream.schema).then(kernel.record_key(paths))
    by_source: Aggregate[Counter[int]] = total(stream, lambda found: sum(found, Counter()))

    def tally(rows: Rows) -> tuple[Rows, dict[int, int]]:
        return kernel.tally(rows, decoder, key, paths), rows.count_by_source()

    def work(task: Task, stream: Stream) -> Batches:
        counts: Counter[int] = Counter()
        for tallies, more in stream.reduce_batches(tally, task, paths):
            counts.update(more)
            yield tallies
        by_source.offer(task, counts)

    partial = unambiguous(stream.per_partition(work, fields=Paths(paths), needs=[by_source]), paths)
    merged = broadcast(exchanged(partial, by("key", partial)).per_partition(_merge))
    return StreamedAggregate(
        (merged,), stream.runner, None, lambda inputs: Tallies(inputs[0], paths, by_source)
    )


class Tallies:
    def __init__(
        self, stream: Stream, paths: Sequence[str], by_source: Aggregate[Counter[int]]
    ) -> None:
        self._stream, self._paths, self._by_source = stream, paths, by_source

    def batches(self) -> Batches:
        """Values `[count, key...]`, in the order of their keys."""
        return self._stream.batches()

    def text(self, batch: int | None, drop_remainder: bool, as_json: bool) -> Iterator[bytes]:
        """Lines, or JSON objects that are each followed by a comma."""
        shows = [as_iso_text(type_of_field(self._stream.schema, path)) for path in self._paths]
        printer = kernel.print_tally(batch or 0, drop_remainder, as_json, shows)
        return (bytes(printer(rows).joined()) for rows in self.batches())

    def count(self) -> Count:
        """Of the records, once the tallies have been read."""
        counts = self._by_source.value()
        files = [(file.path, counts[file.source]) for file in dict.fromkeys(self._stream.files)]
        return Count(counts.total(), files, [count for _, count in files])


def _merge(task: Task, in_order: Stream) -> Batches:
    merger = kernel.TallyMerger()
    yield from filter(None, map(merger.add, in_order.batches(task)))
    if last := merger.finish():
        yield last
