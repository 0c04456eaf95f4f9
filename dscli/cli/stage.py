"""One stage of a command line, as its command sees it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dscli.cli.terminal import TerminalReporter
from dscli.execution.choosing import executor_for
from dscli.execution.executor import Executor
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.plan.reads import apart, together
from dscli.runtime.errors import UsageError

if TYPE_CHECKING:
    from dscli.execution.accounts.run import Run


@dataclass(frozen=True)
class Stage:
    command: str
    read: Read
    """Its own inputs, and its read options."""
    before: Plan | None
    earlier: tuple[Read, ...]
    """The reads of the stages that made `before`."""
    reporter: TerminalReporter
    run: "Run | None" = None
    """Given if accounts are kept."""

    @property
    def cluster(self) -> object:
        return self.read.settings.cluster

    def with_every_split(self) -> "Stage":
        """For commands that only look, a TFDS folder needs no --split."""
        return replace(self, read=self.read.with_options(every_split=True))

    def plan(self) -> Plan:
        return together(self.read, self.before)

    def plans(self) -> list[Plan]:
        return apart(self.read, self.before)

    def executor(self, plan: Plan | None = None) -> Executor:
        return executor_for(plan or self.plan(), self.read.settings)

    def single(self) -> Executor:
        """For every use but writing."""
        (plan := self.plan()).require_one_output()
        return self.run.executor(plan) if self.run else self.executor(plan)

    def two_plans(self) -> list[Plan]:
        if (given := len(self.read.paths) + bool(self.before)) != 2:
            raise UsageError(
                f"{self.command} compares two inputs, not {given}; quote a glob to make it one"
            )
        return self.plans()
