"""Counts records by the values of some fields, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from dscli import kernel
from dscli.kernel import Rows
from dscli.reports.count import Count
from dscli.schema.conversions import in_value_order, unit_notes
from dscli.schema.paths import choose
from dscli.stream.fields import requiring_fields
from dscli.stream.sorting import sorted_by_key
from dscli.stream.stream import Batches, Stream


class Tallies:
    def __init__(self, stream: Stream, paths: Sequence[str]) -> None:
        stream.require_finite("count --by")
        self._stream = requiring_fields(stream, paths)
        self._paths = paths
        self._by_source: Counter[int] = Counter()

    def batches(self) -> Batches:
        """Values `[count, key...]`, in the order of their keys."""
        merger = kernel.TallyMerger()
        with closing(self._partial()) as partial:
            yield from filter(None, map(merger.add, sorted_by_key(partial, self._stream.settings)))
        if last := merger.finish():
            yield last

    def _partial(self) -> Batches:
        decoder = self._stream.codec.decoder(self._paths)
        key = in_value_order(self._stream.schema).then(kernel.record_key(self._paths))

        def tally(rows: Rows) -> tuple[Rows, dict[int, int]]:
            return kernel.tally(rows, decoder, key, self._paths), rows.count_by_source()

        self._by_source.clear()
        for tallies, counts in self._stream.reduce_batches(tally):
            self._by_source.update(counts)
            yield tallies

    def text(self, batch: int | None, drop_remainder: bool, as_json: bool) -> Iterator[bytes]:
        """Lines, or JSON objects that are each followed by a comma."""
        for note in unit_notes(choose(self._stream.schema.as_record(), self._paths)):
            self._stream.settings.note(note)
        printer = kernel.print_tally(batch or 0, drop_remainder, as_json)
        return (bytes(printer(rows).joined()) for rows in self.batches())

    def count(self) -> Count:
        """Of the records, once the tallies have been read."""
        files = [
            (file.path, self._by_source[file.source]) for file in dict.fromkeys(self._stream.files)
        ]
        return Count(self._by_source.total(), files, [count for _, count in files])
