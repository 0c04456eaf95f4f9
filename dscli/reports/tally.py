"""Counts records by the values of some fields, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.sorting import sorted_by_key
from dscli.kernel import Rows
from dscli.nodes.fields import requiring_fields
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.shares import Concluder
from dscli.nodes.stream import Epoch, Stream
from dscli.reports.count import Count
from dscli.schema.conversions import as_iso_text, in_value_order
from dscli.schema.editing import type_of_field


class Tallies:
    def __init__(self, stream: Stream, paths: Sequence[str]) -> None:
        stream.require_finite("count --by")
        self._stream = requiring_fields(stream, paths)
        self._paths = paths
        self._files = list(dict.fromkeys(stream.files))
        self._by_file: Counter[int] = Counter()
        self._concluder = Concluder(self._stream, self._add_up)
        self._partial = unambiguous(self._stream.derive(self._tally), paths)
        self._merged = self._on_cluster() if stream.shares else None

    def batches(self) -> Batches:
        """Values `[count, key...]`, in the order of their keys."""
        if self._merged:
            yield from self._merged.batches(Epoch())
            return
        with self._partial.open() as partial:
            yield from _merge(sorted_by_key(partial, self._stream.settings))

    def _on_cluster(self) -> Stream:
        from dscli.nodes.exchanges import by_range, stored
        from dscli.nodes.positions import each_share

        return stored(each_share(by_range(self._partial, together=True), _merge))

    def _tally(self, epoch: Epoch) -> Batches:
        decoder = self._stream.codec.decoder(self._paths)
        key = in_value_order(self._stream.schema).then(kernel.record_key(self._paths))

        def tally(rows: Rows) -> tuple[Rows, dict[int, int]]:
            return kernel.tally(rows, decoder, key, self._paths), rows.count_by_source()

        by_source: Counter[int] = Counter()
        for tallies, counts in self._stream.reduce_batches(tally, epoch):
            by_source.update(counts)
            yield tallies
        by_file = {at: by_source.pop(file.source, 0) for at, file in enumerate(self._files)}
        self._concluder.add(epoch, +Counter({**by_file, -1: by_source.total()}))

    def _add_up(self, by_share: list[Counter[int]]) -> None:
        self._by_file = Counter()
        for counts in by_share:
            self._by_file.update(counts)

    def text(self, batch: int | None, drop_remainder: bool, as_json: bool) -> Iterator[bytes]:
        """Lines, or JSON objects that are each followed by a comma."""
        shows = [as_iso_text(type_of_field(self._stream.schema, path)) for path in self._paths]
        printer = kernel.print_tally(batch or 0, drop_remainder, as_json, shows)
        return (bytes(printer(rows).joined()) for rows in self.batches())

    def count(self) -> Count:
        """Of the records, once the tallies have been read."""
        files = [(file.path, self._by_file[at]) for at, file in enumerate(self._files)]
        return Count(self._by_file.total(), files, [count for _, count in files])


def _merge(in_order: Batches) -> Batches:
    merger = kernel.TallyMerger()
    yield from filter(None, map(merger.add, in_order))
    if last := merger.finish():
        yield last
