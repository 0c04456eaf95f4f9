"""An exchange holds one epoch, so the stages before a `repeat` are built for each that differs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dscli.nodes.stream import Stream
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError

_MOST_EPOCHS = 1024


class Build(NamedTuple):
    node: int
    """Its position in the plan's walk."""
    epoch: int
    inputs: int
    """It takes so many of the streams that were built last."""
    varies: bool


def repeat_as_a_stage(plan: Plan) -> Plan:
    read = plan.operation
    if not isinstance(read, Read) or read.options.repeat == 1:
        return plan
    return Plan(read.with_options(repeat=1), plan.inputs).then(Repeat(read.options.repeat))


def builds(plan: Plan, first_node: int = 0, epoch: int = 0) -> Iterator[Build]:
    """Inputs come before what reads them, and epochs are numbered as on one machine."""
    operation, node, inputs = plan.operation, first_node, 0
    varies = any(each.operation.varies for each in plan.walk())
    times = max(1, operation.times or 1) if isinstance(operation, Repeat) and varies else 1
    if (epoch + 1) * times > _MOST_EPOCHS:
        raise UsageError(
            f"--cluster makes at most {_MOST_EPOCHS:,} epochs of a shuffle or map, "
            "since each needs passes of its own"
        )
    divided = len(operation.divided(plan.inputs))
    for at, each in enumerate(plan.inputs):
        for number in range(epoch * times, (epoch + 1) * times) if at < divided else [0]:
            yield from builds(each, node, number)
            inputs += 1
        node += len(list(each.walk()))
    yield Build(node, epoch, inputs, varies)


def like_the_first(later: Stream, first: Stream, stage: str) -> Stream:
    """A stage that looks ahead sees the first epoch, since one machine builds it only once."""
    if (later.schema, later.codec) != (first.schema, first.codec):
        raise UsageError(f"--cluster cannot repeat this {stage}, whose types differ by epoch")
    return replace(later, source=lambda epoch: (later if epoch.share else first).source(epoch))
