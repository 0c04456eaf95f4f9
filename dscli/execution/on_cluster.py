"""The plans that a cluster can run, and the life of one run there."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from dscli.execution.accounts.instruments import Instruments
from dscli.execution.cluster.runner import ClusterRunner
from dscli.execution.executor import Executor, Report, Result, look_for_output, with_documents
from dscli.layouts.destination import WrittenFile
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.look import GLANCE, WHOLE, Look
from dscli.nodes.stream import Stream
from dscli.operations.base import Scope
from dscli.plan.explain import Idle
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions

_MOST_EPOCHS = 1024


class _Run:
    """It may start while its plans are lowered, if a stage looks at the results of an exchange."""

    def __init__(
        self,
        plans: Sequence[Plan],
        address: Any,
        look: Look,
        beside: str | None,
        instruments: Instruments | None,
    ) -> None:
        from dscli.execution.dask.dispatcher import Dispatcher

        self._stack, self.runner = ExitStack(), ClusterRunner(plans)
        dispatcher = Dispatcher(address, self.runner, self._stack, beside)
        look = look._replace(whole=look.whole and dispatcher.can_store, is_dear=beside is None)
        try:
            self.runner.start(dispatcher, look, instruments)
            self.streams = self.runner.lower_plans()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def running(self) -> Iterator[None]:
        with translate_errors(), self._stack, with_documents(*self.streams):
            yield

    def close(self) -> None:
        self._stack.close()


class ClusterExecutor(Executor):
    def __init__(self, plan: Plan, address: Any) -> None:
        super().__init__(plan)
        self._address = address
        operations = [node.operation for node in plan.walk()]
        if obstacle := next(filter(None, (each.obstacle for each in operations)), None):
            raise UsageError(f"--cluster cannot be used with {obstacle}")
        if _epochs(plan) > _MOST_EPOCHS:
            raise UsageError(
                f"--cluster makes at most {_MOST_EPOCHS:,} epochs of a shuffle or map, "
                "since each needs passes of its own"
            )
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

    def _started(self, plans: Sequence[Plan], look: Look, beside: str | None = None) -> _Run:
        try:
            return _Run(plans, self._address, look, beside, self.instruments)
        except TypeConflictError as error:  # an operation may need a type that `map` has kept
            if look.stored or error.place:
                raise
        return _Run(plans, self._address, look._replace(stored=True), beside, self.instruments)

    @cached_property
    def _glancing(self) -> _Run:
        run = self._started([self.plan], GLANCE)
        weakref.finalize(self, run.close)
        return run

    @cached_property
    def built(self) -> Stream:
        return self._glancing.streams[0]

    def write(self, options: WriteOptions) -> list[WrittenFile]:
        from dscli.execution.cluster.output import checked_ahead, write

        beside, look = checked_ahead(options), WHOLE
        if any(node.operation.is_costly for node in self.plan.walk()):
            look = look_for_output(build(self.plan, Idle()), options)
        run = self._started([self.plan], look, beside)
        with run.running(), with_documents(stream := self._with_own_documents(run.streams[0])):
            return write(stream, options, run.runner)

    @contextmanager
    def reporting(
        self, name: str, report: Report[Result], *others: Executor, look: Look = WHOLE
    ) -> Iterator[Result]:
        plans = [self.with_plan(each.plan).plan for each in (self, *others)]
        run = self._glancing if look == GLANCE and not others else self._started(plans, look)
        for kept in "_glancing", "built", "stream":  # a run has one goal
            vars(self).pop(kept, None)
        with run.running():
            root = run.runner.lower_goal(name, report)
            assert isinstance(root, Aggregate)
            yield root.value()


def _epochs(plan: Plan) -> int:
    """The most that any operation makes, of those that may differ."""
    below = max(map(_epochs, plan.operation.divided(plan.inputs)), default=1)
    return below * (plan.operation.epochs or 1) if plan.varies else 1
