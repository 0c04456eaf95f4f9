"""A block of a surveyed table, which stays columns of text until a step needs rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.batch.columns import Batch, BuiltColumn, Columns
from dscli.formats.base import OpenOptions
from dscli.formats.csv.columns import STRING, buffers_of
from dscli.kernel import Rows
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import reading_input
from dscli.schema.nodes import plain_node
from dscli.schema.types import NUMERIC, Type, struct
from dscli.storage.spans import origins_of


@dataclass
class CsvBatch(Columns):
    batch: pa.RecordBatch
    types: dict[str, Type]
    """STRING, or JSON text that the survey has seen to be sound."""
    origins: Any
    """The source, index and line of each record. The indexes rise."""
    refusal: DscliError | None = None
    """Of a column's type. Counting needs none, so it is raised only when cells are used."""

    @property
    def nbytes(self) -> int:
        return int(self.batch.get_total_buffer_size())

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, where: slice) -> "CsvBatch":
        origins = np.ascontiguousarray(self.origins[where])
        return CsvBatch(self.batch[where], self.types, origins, self.refusal)

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        if not self:
            return PAUSE
        if self.refusal:
            with reading_input():
                raise self.refusal
        wants = OpenOptions(fields=None if wanted is None else tuple(wanted)).wants
        types = {name: self.types[name] for name in filter(wants, self.types)}
        columns = [buffers_of(None), *(buffers_of(self.batch.column(name)) for name in types)]
        rows = kernel.from_columns(columns, plain_node(struct(types)), len(self), 0, 0)
        return kernel.with_origins(rows, self.origins.data)

    def chosen(self, rows: Rows) -> Batch:
        if len(rows) in (0, len(self)):
            return self if rows else rows
        origins = origins_of(rows)
        positions = self.origins[:, 1].searchsorted(origins[:, 1])
        return CsvBatch(self.batch.take(positions), self.types, origins)

    def built(self, schema: Type) -> list[BuiltColumn] | None:
        if self.refusal or list(schema.fields) != list(self.types):
            return None
        count = len(self)
        columns: list[BuiltColumn] = [(count, b"", b"", b"")]
        for (name, leaf), array in zip(schema.children, self.batch.columns, strict=True):
            valid, offsets, data = buffers_of(array)
            if leaf.logical or (array.null_count and not leaf.optional):
                return None
            if self.types[name] == STRING and leaf.kind == "string":
                columns.append((count, memoryview(valid), offsets, data))
            elif self.types[name] == STRING or leaf.kind not in NUMERIC:
                return None
            elif numbers := kernel.parse_numbers(valid, offsets, data, count, leaf.kind):
                columns.append((count, memoryview(valid), b"", numbers))
            else:
                return None
        return columns
