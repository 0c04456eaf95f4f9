"""Batches that arrived as columns, and stay so until a step needs rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from dscli.kernel import Buffer, Rows, print_json_line
from dscli.schema.types import Type

LEAST_ROWS = 256
"""Fewer small ones are packed at once, since Python runs for each column of a batch."""
_ORIGIN_BYTES = 16
BuiltColumn = tuple[int, Buffer, Buffer, Buffer]
"""As `kernel.to_columns` gives it."""
Portions = Callable[[Buffer], Iterator[Callable[[], "StoredColumns"]]]
"""For some int64 positions: what makes each batch of the records there, on any thread."""


class Columns(ABC):
    """Stands for the rows that it would pack to."""

    @property
    def nbytes(self) -> int:
        """About as many as its rows have, and exactly as many in what an encoding gives."""
        return self.rows().nbytes

    @cached_property
    def footprint(self) -> int:
        return self.nbytes + _ORIGIN_BYTES * len(self)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, where: slice) -> "Columns": ...

    @abstractmethod
    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        """Given `wanted` paths, other fields may be left out."""

    @abstractmethod
    def chosen(self, rows: Rows) -> "Batch":
        """Those of its records that these, which it packed, stand for. They may be columns."""

    def hollowed(self, names: Sequence[str]) -> "Columns":
        """For a step that only counts the items of these lists, which may then hold anything."""
        return self

    def selected(self, names: Sequence[str]) -> "Batch | None":
        """With only these of its top-level fields, in its own order. None leaves that to rows."""
        return None

    def built(self, schema: Type) -> list[BuiltColumn] | None:
        """Of its rows, conformed exactly to a struct of scalars. None leaves that to the rows."""
        return None

    def json_lines(self) -> Rows:
        return print_json_line()(self.rows())

    def count_within(self, limit: int, overhead: int = 0) -> int:
        return self.rows().count_within(limit, overhead)

    def store(self) -> "ColumnStore | None":
        """An empty one for batches like this, if they can be kept as columns."""
        return None


Batch: TypeAlias = Rows | Columns


class StoredColumns(Columns):
    """What a store keeps, and gives."""

    @property
    @abstractmethod
    def stored_size(self) -> int: ...

    @abstractmethod
    def beside(self, other: Any) -> "StoredColumns":
        """Its records, with the other fields that equally many of the same kind have."""


class ColumnStore(ABC):
    @abstractmethod
    def kept(self, batch: Batch) -> StoredColumns | None:
        """A copy to keep, whose `nbytes` are exact. None unless it is of the store's type."""

    @abstractmethod
    def portions(self, batches: Sequence[Any], names: Sequence[str] | None = None) -> Portions:
        """For batches that it `kept`, through which positions count. `names` chooses fields."""


def as_rows(batch: Batch) -> Rows:
    return batch.rows() if isinstance(batch, Columns) else batch
