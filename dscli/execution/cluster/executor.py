"""The plans that a cluster can run, and what it can do with them."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from dscli.execution.cluster.epochs import repeat_as_a_stage
from dscli.execution.cluster.phases import Phases
from dscli.execution.local import Executor, with_documents
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions

if TYPE_CHECKING:
    from dscli.execution.cluster.dispatcher import Dispatcher
    from dscli.reports.check.check import Extras, Scan, Scanner
    from dscli.reports.check.findings import Findings
    from dscli.reports.check.inputs import FileCheck
    from dscli.reports.count import Count
    from dscli.reports.inspect.sampling import Sample
    from dscli.reports.statistics.gathering import Gatherer

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Report(Operation):
    """Each process calls the report as a plan's last stage, so that it can declare steps."""

    command: str
    report: Callable[..., Any]
    results: list[Any] = field(default_factory=list, compare=False)

    scope = Scope.EXCHANGE

    def __reduce__(self) -> tuple[Any, ...]:
        return _Report, (self.command, self.report)

    @property
    def name(self) -> str:
        return self.command

    def build(self, *streams: Stream) -> Stream:
        self.results[:] = [self.report(*streams)]
        documents = tuple(each for stream in streams for each in stream.documents)
        return replace(streams[0], documents=documents)


class _Runs:
    """A run starts with the first step that is asked for, which may be while a stage is built."""

    def __init__(self, phases: Phases, address: Any) -> None:
        self.phases, self._address = phases, address
        self._stack = ExitStack()
        self._dispatcher: Dispatcher | None = None
        phases.steps.client = self.dispatcher

    def dispatcher(self) -> "Dispatcher":
        from dscli.execution.cluster.dispatcher import Dispatcher

        if not self._dispatcher:
            self._dispatcher = Dispatcher(self._address, self.phases, self._stack)
        return self._dispatcher

    def last(self) -> Stream:
        try:
            return self.phases.last
        except BaseException:
            self.close()
            raise

    @contextmanager
    def running(self) -> Iterator["Dispatcher"]:
        with translate_errors(), closing(self), self._stack, with_documents(self.phases.last):
            yield self.dispatcher()

    def reach(self, goal: Callable[["Dispatcher"], Result]) -> Result:
        with self.running() as dispatcher:
            return goal(dispatcher)

    def close(self) -> None:
        self._dispatcher = None
        self.phases.steps.values.clear()
        self._stack.close()


class ClusterExecutor(Executor):
    def __init__(self, plan: Plan, address: Any) -> None:
        super().__init__(plan)
        self._address = address
        operations = [node.operation for node in plan.walk()]
        if obstacle := next(filter(None, (each.obstacle for each in operations)), None):
            raise UsageError(f"--cluster cannot be used with {obstacle}")
        require_extra("cluster", "--cluster", "distributed")
        self.counts_by_file = all(
            len(node.inputs) + bool(node.read) < 2 for node in plan.walk()
        ) and all(
            each.scope in (Scope.ONE_TO_ONE, Scope.PER_RECORD)
            or (each.scope is Scope.EXCHANGE and each.reorders and each.chooses)
            for each in operations
        )

    def with_plan(self, plan: Plan) -> Executor:
        return ClusterExecutor(plan, self._address)

    @cached_property
    def _runs(self) -> _Runs:
        runs = _Runs(Phases(self.plan.rewritten(repeat_as_a_stage)), self._address)
        weakref.finalize(self, runs.close)
        return runs

    @cached_property
    def built(self) -> Stream:
        return self._runs.last()

    def write(self, options: WriteOptions) -> list[str]:
        from dscli.execution.cluster.output import check_ahead, write

        if (beside := check_ahead(options, self.plan)) is not None:
            self._runs.dispatcher().beside = beside
        return [file.path for file in self._runs.reach(partial(write, options))]

    def count(self, fast: bool) -> "Count":
        return self._runs.reach(lambda dispatcher: dispatcher.count())

    @contextmanager
    def reporting(
        self, name: str, report: Callable[..., Result], *others: Executor
    ) -> Iterator[Result]:
        node = _Report(name, report)
        plan = Plan(node, (self.plan, *(other.plan for other in others)))
        executor = ClusterExecutor(plan, self._address)
        with executor._runs.running() as dispatcher:
            dispatcher.last_sizes()
            yield node.results[0]

    def sample(self, whole: bool, gatherer: "Gatherer | None") -> "Sample":
        from dscli.execution.cluster.inspecting import sample

        assert whole
        return self._runs.reach(partial(sample, gatherer))

    def scanner(self, require: Sequence[str], locks: list[str] | None = None) -> "Scanner":
        from dscli.execution.cluster.check import CheckedRead, check

        def scan(
            stream: Stream, checks: "list[FileCheck]", findings: "Findings", extras: "Extras"
        ) -> "Scan":
            if locks is None:
                runs = self._runs
            else:
                read = CheckedRead(**vars(self.plan.operation), locks=tuple(locks))
                read.take(checks)
                runs = _Runs(Phases(Plan(read), first=stream), self._address)
            return runs.reach(partial(check, require, checks, findings, extras))

        return scan
