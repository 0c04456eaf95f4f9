"""Columns beside their keys, for a stage that decides by those alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from dscli import kernel
from dscli.batch.columns import Batch, Columns
from dscli.batch.steps import ColumnStep, Step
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

    def chosen(self, rows: Rows) -> Batch:
        """For rows of `keyed`, with their keys or without: the records, without."""
        return self.columns.chosen(rows)


def keying(add_keys: Step, paths: Sequence[str]) -> Step | ColumnStep:
    """For a step that puts a key before each row, and reads the fields at `paths`, or else all."""

    def on_columns(columns: Columns) -> Batch:
        try:
            return KeyedColumns(columns, add_keys(columns.rows(paths)), add_keys)
        except Fault:
            return add_keys(columns.rows())  # it fails again, and leaves the sound rows whole

    return ColumnStep(add_keys, on_columns) if paths else add_keys


def keys_in(batch: Batch) -> Rows:
    keyed = batch.keyed if isinstance(batch, KeyedColumns) else batch
    assert isinstance(keyed, Rows)
    return keyed


def without_keys(batch: Batch) -> Batch:
    return batch.columns if isinstance(batch, KeyedColumns) else kernel.strip_keys(keys_in(batch))
