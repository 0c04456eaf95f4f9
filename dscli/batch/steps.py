"""Steps, which turn one batch into another, and how neighbouring ones fuse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dscli.batch.columns import Batch, Columns
from dscli.kernel import Fault, Rows


@dataclass(frozen=True)
class ColumnStep:
    """A step that takes columns too."""

    on_rows: Callable[[Rows], Rows]
    on_columns: Callable[[Columns], Batch]

    def __call__(self, batch: Batch) -> Batch:
        return self.on_columns(batch) if isinstance(batch, Columns) else self.on_rows(batch)


def choosing(step: Callable[[Rows], Rows], paths: Sequence[str]) -> ColumnStep:
    """For a step that keeps some rows as they are, and reads only the fields at `paths`."""

    def on_columns(columns: Columns) -> Batch:
        try:
            return columns.chosen(step(columns.rows(paths)))
        except Fault as fault:
            fault.sound = columns.chosen(fault.sound)
            raise

    return ColumnStep(step, on_columns)
