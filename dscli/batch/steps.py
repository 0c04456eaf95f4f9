"""Steps, which turn one batch into another, and how neighbouring ones fuse."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from dscli.batch.columns import Batch, Columns, as_rows
from dscli.kernel import Converter, Fault, Rows

Step: TypeAlias = Callable[[Rows], Rows]


@dataclass(frozen=True)
class ColumnStep:
    """A step that takes columns as they are. Any other gets their rows."""

    on_rows: Step
    on_columns: Callable[[Columns], Batch]


def run_steps(steps: Iterable[Step | ColumnStep], batch: Batch) -> tuple[Batch, Fault | None]:
    """What came through every step, and the fault that stopped the next record."""
    earliest = None
    for step in steps:
        try:
            if isinstance(step, ColumnStep) and isinstance(batch, Columns):
                batch = step.on_columns(batch)
            else:
                batch = on_rows(step)(as_rows(batch))
        except Fault as fault:
            batch, earliest = fault.sound, fault
    return batch, earliest


def apply_steps(steps: Iterable[Step | ColumnStep], batch: Batch) -> tuple[Rows, Fault | None]:
    made, fault = run_steps(steps, batch)
    return as_rows(made), fault


def on_rows(step: Step | ColumnStep) -> Step:
    return step.on_rows if isinstance(step, ColumnStep) else step


def fused(steps: Iterable[Step | ColumnStep]) -> list[Step | ColumnStep]:
    """Neighbouring converters become one loop, with no batch in between."""
    done: list[Step | ColumnStep] = []
    for step in steps:
        first, second = on_rows(done[-1]) if done else None, on_rows(step)
        if isinstance(first, Converter) and isinstance(second, Converter):
            both, last = first.then(second), done.pop()
            step = ColumnStep(both, _in_turn(last, step)) if isinstance(last, ColumnStep) else both
        done.append(step)
    return done


def _in_turn(*steps: Step | ColumnStep) -> Callable[[Columns], Batch]:
    def on_columns(columns: Columns) -> Batch:
        made, fault = run_steps(steps, columns)
        if fault:
            fault.sound = as_rows(made)
            raise fault
        return made

    return on_columns


def fields_of(batch: Batch, paths: Sequence[str]) -> Rows:
    """Its rows, which may have only these fields."""
    return batch.rows(paths) if isinstance(batch, Columns) else batch


def chosen(batch: Batch, kept: Rows) -> Batch:
    """The whole records for which some rows of `fields_of` stand."""
    return batch.chosen(kept) if isinstance(batch, Columns) else kept


def choosing(step: Step, paths: Sequence[str], counted: Sequence[str] = ()) -> ColumnStep:
    """For a step that keeps some rows as they are, and reads only the fields at `paths`.

    Of those that are `counted`, it reads only the length.
    """

    def on_rows(rows: Rows) -> Rows:
        # A few rows must not keep their whole batch alive in a stage that counts its memory.
        view = step(rows)
        return view if view.nbytes * 8 >= rows.nbytes * 7 else view.copy()

    def on_columns(columns: Columns) -> Batch:
        try:
            return columns.chosen(step(columns.hollowed(counted).rows(paths)))
        except Fault as fault:
            fault.sound = as_rows(columns.chosen(fault.sound))
            raise

    return ColumnStep(on_rows, on_columns)
