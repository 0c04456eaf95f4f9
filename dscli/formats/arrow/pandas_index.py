"""pandas stores evenly spaced row labels in its metadata alone. With a name, they are a field."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscli.runtime.errors import MALFORMED


class RangeIndex(NamedTuple):
    name: str
    labels: range

    @property
    def field(self) -> pa.Field:
        return pa.field(self.name, pa.int64())

    def added_to(self, batch: pa.RecordBatch, records: Any) -> pa.RecordBatch:
        """Given the numbers of its rows in the file."""
        return batch.append_column(self.field, self.labels.start + self.labels.step * records)


def named_range_index(schema: pa.Schema, count: Callable[[], int]) -> RangeIndex | None:
    """As pandas does, it passes over a range of another length: rows were since taken or added."""
    index = None
    with suppress(*MALFORMED):
        (stored,) = json.loads(schema.metadata[b"pandas"])["index_columns"]
        name, bounds = stored["name"], [stored[key] for key in ("start", "stop", "step")]
        is_free = name is not None and str(name).encode().decode() not in schema.names
        if stored["kind"] == "range" and is_free and max(map(abs, bounds)) < 2**63:
            index, length = RangeIndex(str(name), range(*bounds)), len(range(*bounds))
    return index if index and length == count() else None


def with_index(
    batches: Iterable[pa.RecordBatch], index: RangeIndex | None, first: int = 0
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield index.added_to(batch, np.arange(first, first + len(batch))) if index else batch
        first += len(batch)
