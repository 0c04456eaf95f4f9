"""--float32, for records that must fit a stored type."""

from collections.abc import Callable

from dscli.batch.steps import Step
from dscli.kernel import Fault, Rows
from dscli.runtime.errors import TypeConflictError


def rounding_if(float32: bool, fitting: Callable[[bool], Step]) -> Step:
    """The step that rounds, or else the one that does not, which then advises it where it helps."""
    if float32:
        return fitting(True)
    exact, rounded = fitting(False), fitting(True)

    def step(rows: Rows) -> Rows:
        try:
            return exact(rows)
        except Fault as fault:
            if _passes(rounded, rows[len(fault.sound) :][:1]):
                fault.message += "; --float32 rounds it"
            raise

    return step


def _passes(step: Step, rows: Rows) -> bool:
    try:
        step(rows)
    except (Fault, TypeConflictError):
        return False
    return True
