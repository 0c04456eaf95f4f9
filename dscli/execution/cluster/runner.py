"""Lowers the same plans in every process of a run, and runs any partition of their nodes."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from dscli.batch.batches import MixedBatches
from dscli.execution.accounts.instruments import Instruments
from dscli.execution.checkpoint.node import Keep
from dscli.execution.cluster.division import Division, Either, EitherDivision
from dscli.execution.cluster.exchanges import (
    BroadcastDivision,
    CopyDivision,
    ExchangeDivision,
    StoreDivision,
)
from dscli.execution.cluster.interleaving import interleaved
from dscli.execution.cluster.keeping import KeepDivision
from dscli.execution.cluster.mixing import InterleaveDivision, StoredKeys, surveys_of
from dscli.execution.cluster.passes import Client, Passes, offering
from dscli.execution.cluster.scans import ScanDivision
from dscli.execution.cluster.unions import ConcatDivision, RepeatDivision
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.exchange import AdaptiveExchange, Broadcast, Exchange
from dscli.nodes.look import Look
from dscli.nodes.positions import Positions
from dscli.nodes.scan import Scan
from dscli.nodes.store import Store
from dscli.nodes.stream import PASSED_ON, Node, Stream, Task
from dscli.nodes.unions import Concat, Interleave, Repeat
from dscli.nodes.watch import Watch
from dscli.operations.base import Operation, Scope
from dscli.plan.lowering import apply, for_use, looks_in, named
from dscli.plan.optimizer import optimized
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors

_MOST_READ_WHOLE = 64 << 20


class _WatchDivision(Division[Watch]):
    def prepare(self, epoch: int) -> None:
        self.first.prepare(epoch)
        self._look_ahead()

    def partition(self, task: Task, number: int) -> MixedBatches:
        if not self.node.only_checks:
            self._look_ahead()
        return self.node.inputs[0].mixed_batches(task)

    def _look_ahead(self) -> None:
        node = self.node
        self.runner.once(
            node.key, lambda: node.look_ahead(node.inputs[0].batches(Task(replay=True)))
        )


_DIVISIONS: dict[type, type[Division[Any]]] = {
    Scan: ScanDivision,
    Exchange: ExchangeDivision,
    Broadcast: BroadcastDivision,
    Store: StoreDivision,
    Concat: ConcatDivision,
    Repeat: RepeatDivision,
    Interleave: InterleaveDivision,
    StoredKeys: CopyDivision,
    Watch: _WatchDivision,
    Either: EitherDivision,
    Keep: KeepDivision,
}


class ClusterRunner(Passes):
    """An operation may look at its inputs' records while it is lowered, which takes passes. So a
    worker lowers only as far as the client's `progress`, which is all that its task needs.
    """

    def __init__(self, plans: Sequence[Plan]) -> None:
        super().__init__()
        self.plans = plans
        self.reads = [node.read for plan in plans for node in plan.walk() if node.read]
        self.progress = 0
        self.interrupt: Callable[[], None] = lambda: None
        """It is called for each batch, and may end the task."""
        self._streams: list[Stream] = []
        self._lowerings: list[Callable[[], None]] = [
            partial(lower, node)
            for plan in plans
            for node in plan.walk()
            for lower in (self._build, self._learn_types)
        ]
        self._lowerings.append(self._reach)
        self._lock = threading.RLock()

    def start(self, client: Client, look: Look, instruments: Instruments | None) -> None:
        looks = [each for plan in self.plans for each in looks_in(plan, look)]
        self.client, self.is_client, self.values["looks"] = client, True, looks
        self.values["instruments"] = instruments
        with translate_errors():
            for read in self.reads:
                read.keep_opened(read.opened())
            if instruments and instruments.drops:
                self.values["dropped"] = client.scratch(client.tmp("--dropped"))

    def lower(self, progress: int) -> None:
        with self._lock:
            while self.progress < progress:
                self._lowerings[self.progress]()
                self.progress += 1

    def lower_plans(self) -> list[Stream]:
        self.lower(len(self._lowerings) - 1)
        return self._streams

    def lower_goal(self, name: str, goal: Callable[..., Node]) -> Node:
        self.values["goal"] = name, goal
        self.lower(len(self._lowerings))
        root, scopes = self._root, (each.operation.scope for p in self.plans for each in p.walk())
        is_wide = any(scope in (Scope.EXCHANGE, Scope.STREAM) for scope in scopes)
        self.is_lowered, self.rereads = True, is_wide or not getattr(root, "any_order", False)
        for node in root.walk(lambda node: isinstance(node, Either)):
            if isinstance(node, Exchange | Broadcast):
                self.client.tmp(node.operation)  # a lack is told before any work
        return root

    def _build(self, plan: Plan) -> None:
        kept = len(self._streams) - len(plan.inputs)
        finish = partial(self.instruments.fitted, self.progress // 2) if self.instruments else None
        stream = apply(plan.operation, *self._streams[kept:], runner=self, finish=finish)
        if plan.read and stream.live:
            raise UsageError("with --cluster, an input cannot be a pipe")
        self.number(stream.node, plan)
        self._streams[kept:] = [stream]

    def _learn_types(self, plan: Plan) -> None:
        look = self.values["looks"][self.progress // 2]
        stream = replace(for_use(self._streams[-1], look), typed=None)
        self.number(named(stream.node, plan.operation.name), plan)
        self._streams[-1] = stream

    def _reach(self) -> None:
        name, goal = self.values["goal"]
        root = named(goal(*self._streams), name)
        self.number(root, Plan(Operation()))
        self._root = optimized(root)
        self.renumber(self._root)

    def placed(self, stream: Stream) -> Stream:
        node = stream.node
        if isinstance(node, Repeat):
            node.needs = tuple(map(Positions.of, node.inputs))
        elif isinstance(node, Interleave):
            node.needs = surveys_of(node)
        elif isinstance(node, Scan) and node.cycle > 1:
            # One pass that takes records in any order needs no turns.
            ways = interleaved(stream, node, self), stream
            return replace(stream, node=Either(ways, lambda epoch: self.rereads, fields=PASSED_ON))
        elif isinstance(node, AdaptiveExchange):
            return replace(stream, node=self._adapted(node))
        return stream

    def _adapted(self, node: AdaptiveExchange) -> Node:
        first, *others = node.inputs
        exchanged = node.exchanges(*node.inputs)
        if not (node.in_memory and others and isinstance(others[0].node, Broadcast)):
            return exchanged.node

        def is_large(epoch: int) -> bool:
            size = sum(self.division(self.latest(others[0].node)).sizes(epoch))
            return bool(size > min(first.settings.memory // 8, _MOST_READ_WHOLE))

        in_place = first.per_partition(
            node.in_memory, *others, fields=node.fields, needs=node.needs
        )
        return Either((exchanged, in_place), is_large, fields=PASSED_ON)

    def division(self, node: Node) -> Division[Any]:
        return _DIVISIONS.get(type(node), Division)(self, node)

    def execute(self, node: Node, task: Task) -> MixedBatches:
        if task.partition is not None:
            batches = self.division(node).partition(task, task.partition)
        elif self.is_numbered(node) and not (isinstance(node, Either) and node.inputs[1].runs):
            batches = self.division(node).whole(task)
        else:  # files need no pass to be read in turns, nor nodes that are still being lowered
            batches = node.execute(task)
        with closing(batches):
            for batch in batches:
                self.interrupt()
                yield batch

    def value(self, aggregate: Aggregate[Any], task: Task, arguments: tuple[Any, ...]) -> Any:
        node: Aggregate[Any] = self.latest(aggregate)

        def work_out() -> Any:
            (own := Division(self, node)).prepare(task.epoch)
            if isinstance(node, Positions) and (counts := own.first.counts(task.epoch)):
                return node.conclude(list(counts))
            each = offering(task.epoch)
            if node.on_demand and not self.is_lowered:  # such a look may stop anywhere
                each = Task(task.epoch)
            job = partial(_partial_result, arguments)
            return node.conclude(self.over_partitions("aggregate", node, job, each, node.fold))

        return self.known(node, "value", task.epoch, work_out)


def _partial_result(
    arguments: tuple[Any, ...], runner: Passes, node: Aggregate[Any], task: Task
) -> Any:
    assert node.work
    return node.work(task, *node.inputs, *arguments)
