"""Batches that arrived as columns, and stay so until a step needs rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import cast

from dscli.kernel import Fault, Rows
from dscli.runtime.dataclasses import dataclass


class Columns(ABC):
    """Stands for the rows of values that it would pack to. It travels under their type, since it
    has their `len`, slices, `nbytes` and `count_within`, but only to those who asked for it.
    """

    @abstractmethod
    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        """Given `wanted` paths, other fields are left out."""

    @abstractmethod
    def chosen(self, rows: Rows) -> Rows:
        """Those of its records that these, which it packed, stand for. They may be columns."""


def as_rows(batch: Rows | Columns) -> Rows:
    return batch.rows() if isinstance(batch, Columns) else batch


def in_place_of_rows(columns: Columns) -> Rows:
    return cast(Rows, columns)


@dataclass(frozen=True)
class ColumnStep:
    """A step that takes columns too."""

    on_rows: Callable[[Rows], Rows]
    on_columns: Callable[[Columns], Rows]

    def __call__(self, batch: Rows | Columns) -> Rows:
        return self.on_columns(batch) if isinstance(batch, Columns) else self.on_rows(batch)


def choosing(step: Callable[[Rows], Rows], paths: Sequence[str]) -> ColumnStep:
    """For a step that keeps some rows as they are, and reads only the fields at `paths`."""

    def on_columns(columns: Columns) -> Rows:
        try:
            return columns.chosen(step(columns.rows(paths)))
        except Fault as fault:
            fault.sound = columns.chosen(fault.sound)
            raise

    return ColumnStep(step, on_columns)
