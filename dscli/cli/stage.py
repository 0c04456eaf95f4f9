"""One stage of a command line, as its command sees it."""

from dataclasses import dataclass, replace

from dscli.api.dataset import Dataset
from dscli.cli.terminal import TerminalReporter
from dscli.executors.local import Executor, build
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.plan.reads import apart, together
from dscli.runtime.errors import UsageError


@dataclass(frozen=True)
class Stage:
    command: str
    read: Read
    """Its own inputs, and its read options."""
    before: Plan | None
    earlier: tuple[Read, ...]
    """The reads of the stages that made `before`."""
    cluster: str | None
    reporter: TerminalReporter

    def with_every_split(self) -> "Stage":
        """For commands that only look, a TFDS folder needs no --split."""
        return replace(self, read=self.read.with_options(every_split=True))

    def plan(self) -> Plan:
        return together(self.read, self.before)

    def plans(self) -> list[Plan]:
        return apart(self.read, self.before)

    def executor(self, plan: Plan | None = None) -> Executor:
        if self.cluster is None:
            return Executor(plan or self.plan())
        from dscli.executors.cluster.executor import ClusterExecutor

        return ClusterExecutor(plan or self.plan(), self.cluster)

    def dataset(self) -> Dataset:
        return Dataset(self.executor())

    def two_datasets(self) -> list[Dataset]:
        if (given := len(self.read.paths) + bool(self.before)) != 2:
            raise UsageError(
                f"{self.command} compares two inputs, not {given}; quote a glob to make it one"
            )
        return [Dataset(Executor(plan, build(plan))) for plan in self.plans()]
