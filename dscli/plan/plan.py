"""A pipeline as a value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dscli.operations.base import Operation
from dscli.operations.read import Read
from dscli.runtime.errors import UsageError


@dataclass(frozen=True)
class Plan:
    """A tree of operations with reads at its leaves. Making one opens no file."""

    operation: Operation
    inputs: tuple["Plan", ...] = ()

    def __post_init__(self) -> None:
        for plan in self.inputs:
            plan.require_one_output()

    def require_one_output(self) -> None:
        if self.operation.is_last:
            raise UsageError(
                f"{self.operation.name} must come last, since it makes several outputs"
            )

    def then(self, operation: Operation) -> "Plan":
        return Plan(operation, (self,))

    def walk(self) -> Iterator["Plan"]:
        """Inputs come before what reads them."""
        for plan in self.inputs:
            yield from plan.walk()
        yield self

    def rewritten(self, change: Callable[["Plan"], "Plan"]) -> "Plan":
        """Applies `change` to every node, inputs first."""
        return change(Plan(self.operation, tuple(plan.rewritten(change) for plan in self.inputs)))

    @property
    def gives_batches(self) -> bool:
        """It ends in `batch`, but for steps that only choose among the batches."""
        if self.operation.chooses and len(self.inputs) == 1:
            return self.inputs[0].gives_batches
        return self.operation.name == "batch"

    @property
    def varies(self) -> bool:
        """Another epoch may have other records, or another order."""
        return any(node.operation.varies for node in self.walk())

    @property
    def is_random(self) -> bool:
        """An operation draws random numbers for each record."""
        return any(node.operation.random_fields != () for node in self.walk())

    @property
    def read(self) -> Read | None:
        """Its own operation, if that opens files."""
        return self.operation if isinstance(self.operation, Read) and self.operation.paths else None
