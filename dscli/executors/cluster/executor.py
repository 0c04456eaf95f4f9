"""The plans that a cluster can run, and what it can do with them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from dscli.executors.cluster.phases import Phases
from dscli.executors.local import Executor
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions
from dscli.stream.stream import Stream

if TYPE_CHECKING:
    from dscli.executors.cluster.dispatcher import Dispatcher
    from dscli.reports.check.check import Scan, Scanner
    from dscli.reports.check.findings import Findings
    from dscli.reports.check.inputs import FileCheck
    from dscli.reports.count import Count

Result = TypeVar("Result")


class ClusterExecutor(Executor):
    counts_by_file = True

    def __init__(self, plan: Plan, address: Any) -> None:
        super().__init__(plan)
        self._address = address
        for node in plan.walk():
            has_two_sources = len(node.inputs) + bool(node.read) > 1
            if obstacle := node.operation.obstacle or (has_two_sources and "inputs after then"):
                raise UsageError(f"--cluster cannot be used with {obstacle}")
        require_extra("cluster", "--cluster", "distributed")

    @cached_property
    def _phases(self) -> Phases:
        phases = Phases(self.plan)
        if phases.last_phase:
            phases.require_consecutive()
        return phases

    @cached_property
    def stream(self) -> Stream:
        return self._phases.last

    def _run(self, phases: Phases, goal: Callable[["Dispatcher"], Result]) -> Result:
        from dscli.executors.cluster.dispatcher import Dispatcher

        if phases.last.live:
            raise UsageError("with --cluster, an input cannot be a pipe")
        with translate_errors(), ExitStack() as stack:
            return goal(Dispatcher(self._address, phases, stack))

    def write(self, options: WriteOptions) -> list[str]:
        from dscli.executors.cluster.output import write

        self._phases.require_consecutive()
        return [file.path for file in self._run(self._phases, partial(write, options))]

    def count(self, fast: bool) -> "Count":
        return self._run(self._phases, lambda dispatcher: dispatcher.count())

    def scanner(self, require: Sequence[str], locks: list[str] | None = None) -> "Scanner":
        from dscli.executors.cluster.check import CheckedRead, check

        def scan(stream: Stream, checks: "list[FileCheck]", findings: "Findings") -> "Scan":
            if locks is None:
                phases = self._phases
            else:
                read = CheckedRead(**vars(self.plan.operation), locks=tuple(locks))
                read.take(checks)
                phases = Phases(Plan(read), first=stream)
            return self._run(phases, partial(check, require, checks, findings))

        return scan
