"""What each worker would count, if it ran the same plan with --worker I/W."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dscli.execution.executor import Executor
from dscli.nodes.scan import Scan
from dscli.operations.base import Scope
from dscli.operations.read import Read
from dscli.operations.take import Take
from dscli.plan.plan import Plan
from dscli.reports.count import require_workers
from dscli.runtime.errors import UsageError
from dscli.runtime.options import RandomSeed


class WorkerCounts(NamedTuple):
    records: list[int]
    """For each worker."""
    files: list[tuple[str, int]]
    slices: int | None
    """How many files there are to share out; None if several inputs are read side by side."""


def count_workers(
    executor: Executor, reads: Sequence[Read], workers: int, fast: bool
) -> WorkerCounts:
    """`reads` are those of each stage."""
    require_workers(workers)
    plan, stream = executor.plan, executor.stream
    stream.require_finite("count --workers")
    if any(read.config.input_context for read in reads):
        raise UsageError("--workers counts for every worker, so leave out --worker")
    *later, divided = _down_to_divided(plan)
    joins = sum(len(each.inputs) > 1 for each in later)  # their second inputs are not shared out
    stages = sum(bool(read.paths) for read in reads)
    is_leaf = divided.read is not None and not divided.inputs
    if stages > 1 + joins * is_leaf and not divided.operation.pairs:
        raise UsageError(
            "--workers cannot tell how inputs on several stages are shared out; "
            "name them on one stage, or count each worker with --worker I/W"
        )
    slices_read = sum(node.slices for node in stream.node.walk() if isinstance(node, Scan))
    if executor.counts_by_file and slices_read > len(stream.files):
        raise UsageError("with --cluster, count --workers cannot read a file twice, or images")
    if stream.runs is not None or executor.counts_by_file:
        counted = executor.count(fast)
        return WorkerCounts(counted.by_worker(workers), counted.files, len(counted.pieces))
    if divided.operation.pairs and all(each.operation.scope is Scope.ONE_TO_ONE for each in later):
        pairs, files, _ = executor.count(fast)
        dealt = [len(range(worker, pairs or 0, workers)) for worker in range(workers)]
        return WorkerCounts(dealt, files, None)
    if workers > 1 and stream.live:
        raise UsageError("--workers runs this chain for each worker, so it cannot read a pipe")
    arguments = (value for node in plan.walk() for value in vars(node.operation).values())
    if workers > 1 and any(isinstance(value, RandomSeed) for value in arguments):
        raise UsageError("--workers runs this chain for each worker, so give --seed a number")

    slices = len(list(divided.read.slices())) if divided.read else None
    busy = min(workers, slices or workers)
    records, by_file = [0] * workers, Counter[str]({file.path: 0 for file in stream.files})
    for worker in range(busy):
        own = executor if workers == 1 else executor.with_plan(_for_worker(plan, worker, busy))
        counted = own.count(fast)
        records[worker] = counted.records or 0
        for path, count in counted.files:
            by_file[path] += count
    return WorkerCounts(records, list(by_file.items()), slices)


def _down_to_divided(plan: Plan) -> list[Plan]:
    """The nodes from the last one to that on which workers share out the records."""
    is_divided = plan.read or len(plan.operation.divided(plan.inputs)) > 1
    return [plan] if is_divided else [plan, *_down_to_divided(plan.inputs[0])]


def _for_worker(plan: Plan, worker: int, workers: int) -> Plan:
    if plan.operation.pairs:
        return plan.then(Take(None, worker, workers))
    if plan.read:
        return Plan(plan.read.with_config(input_context=(worker, workers)), plan.inputs)
    own = [_for_worker(each, worker, workers) for each in plan.operation.divided(plan.inputs)]
    return Plan(plan.operation, (*own, *plan.inputs[len(own) :]))
