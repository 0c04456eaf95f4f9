"""The table of steps that ends a run at a terminal."""

from collections.abc import Sequence

from dscli.execution.accounts.steps import StepCount


def table_of(steps: Sequence[StepCount]) -> list[str]:
    """Nothing, unless a step has dropped or added records. Stopping early drops none."""
    if all(step.stops_early or step.records_in == step.records_out for step in steps):
        return []
    rows = [("step", "records in", "records out")]
    rows += (
        (f"{number} {step.name}", f"{step.records_in:,}", f"{step.records_out:,}")
        for number, step in enumerate(steps, 1)
    )
    name, given, made = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [f"{row[0]:<{name}}  {row[1]:>{given}}  {row[2]:>{made}}" for row in rows]
