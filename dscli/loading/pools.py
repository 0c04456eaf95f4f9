"""Takes a plan with a mix apart, into inputs that a Loader can draw from at any step."""

from dataclasses import dataclass

from dscli import kernel
from dscli.loading.source import IndexedSource
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.filter import Filter
from dscli.operations.mix import Mix
from dscli.operations.pack import Pack
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.operations.shuffle import Shuffle
from dscli.operations.take import Take
from dscli.plan.digests import arguments_of, is_known
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions

WRITE_FIRST = "or write the mixture first, and load what was written"
_REMEDIES = {
    "pack": "let pack be the last step that changes the number of records",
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
    pack: Pack | None
    """It has made the rows of each input."""
    measured: tuple[Plan, ...]
    """Each input after the last step that drops records, which is where the weights hold."""


def has_mix(plan: Plan) -> bool:
    return any(isinstance(each.operation, Mix) for each in plan.walk())


def pool_of(plan: Plan, stream: Stream, cache: str | None) -> Pool:
    """`stream` is the plan's. The steps up to a `pack` or the last filter run on each input."""
    if stream.live:
        raise UsageError(
            "a Loader cannot keep the weights of a mix of pipes; write each input to a file first"
        )
    steps: list[Operation] = []  # the last comes first, until they are all known
    seeds, count, pack = [], None, None
    while not isinstance(step := plan.operation, Mix):
        if isinstance(step, Shuffle):
            seeds.append(step.seed)
            steps += [step] * bool(pack)  # it decides which records share a row
        elif (
            isinstance(step, Take)
            and step == type(step)(step.count)
            and not pack
            and _is_endless(plan)
        ):
            count = step.count if count is None else count  # tf.data's way: repeat, mix and take
        elif isinstance(step, Pack) and not (pack or any(map(_drops, steps))):
            steps.append(pack := _padding_alike(step))
        elif _drops(step) or _is_one_to_one(plan):
            steps.append(step)
        else:
            raise _refusal(plan)
        plan = plan.inputs[0]
    steps.reverse()
    if any(map(has_mix, plan.inputs)):
        raise UsageError(
            "a Loader cannot keep the weights of a mix inside a mix; give all the inputs to one "
            f"mix, with the inner weights multiplied by the outer, {WRITE_FIRST}"
        )
    if count is None and step.count is None:
        stream.require_finite("a Loader")
    once = [each.inputs[0] if each.operation == Repeat(None) else each for each in plan.inputs]
    dropping = max((at + 1 for at, each in enumerate(steps) if _drops(each)), default=0)
    on_each = steps.index(pack) + 1 if pack else dropping
    inputs = []
    for number, each in enumerate(once, 1):
        try:
            inputs.append(
                IndexedSource(own := _then(each, steps[:on_each]), build(own), cache, has_laps=True)
            )
        except UsageError as error:
            if step.union and on_each and is_known([*map(arguments_of, steps[:on_each])]):
                raise _lacking(number, steps[on_each - 1].name, error) from None
            raise
    read = Read((), ReadConfig(), ReadOptions(union=step.union), stream.settings)
    joined = _then(Plan(read, tuple(each.plan for each in inputs)), steps[on_each:])
    source = IndexedSource(joined, build(joined), cache, has_laps=True)
    measured = tuple(_then(each, steps[:dropping]) for each in once)
    return Pool(step, tuple(inputs), source, count, (step.seed, *seeds), pack, measured)


def _drops(step: Operation) -> bool:
    return isinstance(step, Filter) or getattr(step, "skip_bad", False)


def _padding_alike(pack: Pack) -> Pack:
    """On its own, an input whose labels never use -100 would have them padded with 0."""
    for path in () if pack.trainer else pack.field[1:]:
        if path not in dict(pack.pad_value) and not kernel.names_a_mask(path):
            raise UsageError(
                "a Loader packs each input of a mix on its own, and all must be padded alike; give "
                f"pack this field's value, as in pad_value={{'{path}': -100}} for labels",
                field=path,
            )
    return pack


def _lacking(number: int, name: str, error: UsageError) -> UsageError:
    return UsageError(
        f"a Loader runs the steps up to {name} on each input of a mix, which fails for input "
        f"{number} ({error}); apply them to the inputs that need them and then mix"
    )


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
    written = "" if is_known(arguments_of(plan.operation)) else ", write each,"
    remedy = _REMEDIES.get(name, f"apply {name} to each input{written} and then mix")
    return UsageError(
        f"a Loader cannot keep the weights of a mix that {name} follows; {remedy}, {WRITE_FIRST}"
    )
