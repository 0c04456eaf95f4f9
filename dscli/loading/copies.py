"""Records that cannot be read in place, written to the cache with their origins."""

from collections.abc import Iterable

import numpy as np

from dscli import kernel
from dscli.kernel import Fault, Rows
from dscli.loading.cache import Entry, Facts, Writer
from dscli.runtime.origins import SourceName, source_name, source_number
from dscli.storage.spans import Array, origins_of, placed, with_next


def write_copy(writer: Writer, batches: Iterable[Rows]) -> Facts:
    sources: dict[int, int] = {}  # a source's number holds only in this process
    is_values = False
    with writer.section() as index:
        writer.add_index(np.array([writer.data_size], np.int64))
        for rows in filter(None, batches):
            is_values = rows.form != "bytes"
            origins = origins_of(rows)
            numbers, inverse = np.unique(origins[:, 0], return_inverse=True)
            own = np.array([sources.setdefault(each, len(sources)) for each in numbers.tolist()])
            stored = kernel.store_rows(placed(rows, own[inverse], origins[:, 1], origins[:, 2]))
            ends = np.frombuffer(kernel.offsets_of(stored), np.int64)[1:]
            writer.add_index(ends + writer.data_size)
            writer.add_data(stored.joined())
    return {"index": index, "is_values": is_values, "sources": list(map(source_name, sources))}


class Copy:
    def __init__(self, entry: Entry, facts: Facts) -> None:
        self._entry = entry
        self._starts = entry.array(facts["index"], np.int64)
        self._check = kernel.validate_values() if facts["is_values"] else kernel.IDENTITY
        numbers = [source_number(SourceName(*name)) for name in facts["sources"]]
        self._sources = np.array(numbers, np.int64).tobytes()

    def __len__(self) -> int:
        return len(self._starts) - 1

    def fetch(self, records: Array) -> Rows:
        starts, stops = with_next(self._starts, records)
        rows, _ = kernel.read_spans(
            self._entry.descriptor, starts.data, stops.data, 0, records.data
        )
        try:
            return self._check(kernel.restore_rows(rows, self._sources))
        except Fault:
            self._entry.discard()
