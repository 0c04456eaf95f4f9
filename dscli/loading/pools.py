"""Takes a plan with a mix apart, into inputs that a Loader can draw from at any step."""

from dataclasses import dataclass

from dscli.loading.source import IndexedSource
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.filter import Filter
from dscli.operations.mix import Mix
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.operations.shuffle import Shuffle
from dscli.operations.take import Take
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions

WRITE_FIRST = "or write the mixture first, and load what was written"
_REMEDIES = {
    "pack": "pack each input and then mix, as in a.pack(2048).mix(b.pack(2048)), which makes the "
    "weights shares of rows, and so of tokens",
    "batch": "leave batch out, since the Loader makes the batches and takes pad=True",
    "take": "leave take out, and give the length of an epoch to the mix as its count",
    "repeat": "leave repeat out, since a Loader goes on from epoch to epoch",
    "concat": "give all the inputs to one mix, with the Loader's weights={step: [...]} if one "
    "part is to follow another",
    "sort": "leave sort out",
}


@dataclass(frozen=True)
class Pool:
    mix: Mix
    inputs: tuple[IndexedSource, ...]
    source: IndexedSource
    """The inputs end to end, after the steps that follow the mix."""
    count: int | None
    """Of a `take` from endless inputs."""
    seeds: tuple[int, ...]
    """The mix's, and then those of the shuffles after it."""


def has_mix(plan: Plan) -> bool:
    return any(isinstance(each.operation, Mix) for each in plan.walk())


def pool_of(plan: Plan, stream: Stream, cache: str | None) -> Pool:
    """`stream` is the plan's. A filter runs on each input, so the weights hold of what it keeps."""
    if stream.live:
        raise UsageError(
            "a Loader cannot keep the weights of a mix of pipes; write each input to a file first"
        )
    later: list[Operation] = []
    seeds, count, on_each = [], None, 0
    while not isinstance(step := plan.operation, Mix):
        if isinstance(step, Shuffle):
            seeds.append(step.seed)
        elif isinstance(step, Take) and step == type(step)(step.count) and _is_endless(plan):
            count = step.count if count is None else count  # tf.data's way: repeat, mix and take
        elif isinstance(step, Filter) or _is_one_to_one(plan):
            later.insert(0, step)
            on_each += bool(on_each) or isinstance(step, Filter)
        else:
            raise _refusal(plan)
        plan = plan.inputs[0]
    if any(map(has_mix, plan.inputs)):
        raise UsageError(
            "a Loader cannot keep the weights of a mix inside a mix; give all the inputs to one "
            f"mix, with the inner weights multiplied by the outer, {WRITE_FIRST}"
        )
    if count is None and step.count is None:
        stream.require_finite("a Loader")
    if on_each and step.union:
        raise UsageError(
            "a Loader cannot keep the weights of a mix with union that filter follows; filter "
            f"each input and then mix, {WRITE_FIRST}"
        )
    once = (each.inputs[0] if each.operation == Repeat(None) else each for each in plan.inputs)
    inputs = tuple(_then(each, later[:on_each]) for each in once)
    joined = Plan(Read((), ReadConfig(), ReadOptions(union=step.union), stream.settings), inputs)
    *sources, source = (
        IndexedSource(each, build(each), cache)
        for each in (*inputs, _then(joined, later[on_each:]))
    )
    return Pool(step, tuple(sources), source, count, (step.seed, *seeds))


def _then(plan: Plan, steps: list[Operation]) -> Plan:
    for step in steps:
        plan = plan.then(step)
    return plan


def _is_one_to_one(plan: Plan) -> bool:
    return plan.operation.scope is Scope.ONE_TO_ONE and len(plan.inputs) == 1 and not plan.read


def _is_endless(take: Plan) -> bool:
    return build(take.inputs[0]).endless


def _refusal(plan: Plan) -> UsageError:
    name = plan.operation.name
    if isinstance(plan.operation, Read):
        name = "concat" if len(plan.inputs) > 1 or plan.read else "repeat"
    remedy = _REMEDIES.get(name, f"apply {name} to each input and then mix")
    return UsageError(
        f"a Loader cannot keep the weights of a mix that {name} follows; {remedy}, {WRITE_FIRST}"
    )
