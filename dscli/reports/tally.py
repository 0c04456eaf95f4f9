"""Counts records, and adds up an expression, by the values of some fields, in bounded memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.kernel import Rows, Summand
from dscli.nodes.aggregate import Aggregate, StreamedAggregate, total
from dscli.nodes.exchange import broadcast, by, exchanged
from dscli.nodes.fields import requiring_fields
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.stream import Paths, Stream, Task
from dscli.reports.count import Count
from dscli.reports.sum import SUMMED, Sums, Totals, number_of, with_summand
from dscli.schema.conversions import as_iso_text, in_value_order
from dscli.schema.editing import type_of_field


def tallying(
    stream: Stream, paths: Sequence[str], summed: str | None = None
) -> "Aggregate[Tallies]":
    stream.require_finite("count --by")
    if summed is None:
        stream, summand, read = requiring_fields(stream, paths), None, paths
    else:
        (stream, summand), read = with_summand(stream, summed, paths), [*paths, SUMMED]
    decoder = stream.codec.decoder(read)
    key = in_value_order(stream.schema).then(kernel.record_key(paths))
    by_source = total(stream, Totals.merged)

    def tally(rows: Rows) -> tuple[Rows, Totals]:
        return kernel.tally(rows, decoder, key, paths, summand), Totals.of(rows, summand)

    def work(task: Task, stream: Stream) -> Batches:
        totals = Totals()
        for tallies, more in stream.reduce_batches(tally, task, read):
            totals.add(more)
            yield tallies
        by_source.offer(task, totals)

    parts = unambiguous(stream.per_partition(work, fields=Paths(read), needs=[by_source]), paths)
    merge = partial(_merge, scale=summand.scale if summand else 0)
    merged = broadcast(exchanged(parts, by("key", parts)).per_partition(merge))
    return StreamedAggregate(
        (merged,), stream.runner, None, lambda inputs: Tallies(inputs[0], paths, by_source, summand)
    )


class Tallies:
    def __init__(
        self,
        stream: Stream,
        paths: Sequence[str],
        by_source: Aggregate[Totals],
        summand: Summand | None,
    ) -> None:
        self._stream, self._paths, self._by_source = stream, paths, by_source
        self._summand = summand

    def items(self) -> Iterator[tuple[Any, Any]]:
        """Each key, in order, with its sum if there is one and else its count."""
        for rows in self._stream.batches():
            for count, text, *key in kernel.to_python(rows):
                figure = number_of(text, self._summand.is_decimal) if self._summand else count
                yield key[0] if len(key) == 1 else tuple(key), figure

    def text(self, batch: int | None, drop_remainder: bool, as_json: bool) -> Iterator[bytes]:
        """Lines, or JSON objects that are each followed by a comma."""
        shows = [as_iso_text(type_of_field(self._stream.schema, path)) for path in self._paths]
        printer = kernel.print_tally(batch or 0, drop_remainder, as_json, shows)
        return (bytes(printer(rows).joined()) for rows in self._stream.batches())

    def totals(self) -> tuple[Count, Sums | None]:
        """Over all keys, once the tallies have been read."""
        totals = self._by_source.value()
        sums = totals.printed(self._stream, self._summand) if self._summand else None
        return totals.count(self._stream), sums


def _merge(task: Task, in_order: Stream, scale: int) -> Batches:
    merger = kernel.TallyMerger(scale)
    yield from filter(None, map(merger.add, in_order.batches(task)))
    if last := merger.finish():
        yield last
