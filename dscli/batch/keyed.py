"""Columns beside their keys, for a stage that decides by those alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from dscli.batch.batches import Step
from dscli.batch.columns import Columns
from dscli.batch.steps import ColumnStep
from dscli.kernel import Fault, Rows


@dataclass
class KeyedColumns(Columns):
    """Stands for the rows that `add_keys` would make of the `columns`."""

    columns: Columns
    keyed: Rows
    """Their keys, each before only those fields that it is made of."""
    add_keys: Step

    def __post_init__(self) -> None:
        self.footprint = self.columns.footprint + self.keyed.footprint

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, where: slice) -> "KeyedColumns":
        return KeyedColumns(self.columns[where], self.keyed[where], self.add_keys)

    def rows(self, wanted: Sequence[str] | None = None) -> Rows:
        return self.add_keys(self.columns.rows())

    def chosen(self, rows: Rows) -> Rows:
        return rows  # it packs every field, whatever is wanted


def keying(add_keys: Step, paths: Sequence[str]) -> ColumnStep:
    """For a step that puts a key before each row, and reads only the fields at `paths`."""

    def on_columns(columns: Columns) -> Rows:
        try:
            return KeyedColumns(columns, add_keys(columns.rows(paths)), add_keys)
        except Fault:
            return add_keys(columns.rows())  # it fails again, and leaves the sound rows whole

    return ColumnStep(add_keys, on_columns)


def keys_in(batch: Rows | KeyedColumns) -> Rows:
    return batch.keyed if isinstance(batch, KeyedColumns) else batch
