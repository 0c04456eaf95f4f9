"""From a plan and a Loader's arguments to its records, and which of them make up each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress
from operator import mul, truediv

from dscli.loading.grouping import Grouped
from dscli.loading.lengths import Lengths, lengths_in
from dscli.loading.mixtures import Mixture, Phase, WeighedMixture
from dscli.loading.pools import WRITE_FIRST, Pool, has_mix, pool_of
from dscli.loading.schedule import Schedule
from dscli.loading.source import IndexedSource
from dscli.nodes.stream import Stream
from dscli.operations.mix import Mix
from dscli.operations.pack import Pack
from dscli.plan.digests import digest
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError, require_count


@dataclass(frozen=True)
class Order:
    """The arguments that decide which records each step has."""

    global_batch_size: int
    seed: int
    shuffle: bool
    remainder: str
    weights: tuple[tuple[int, tuple[float, ...]], ...] = ()
    """Each step at which they change, with the new ones."""
    group_by_length: tuple[str, ...] = ()
    cuts: tuple[tuple[str, int], ...] = ()
    """The lists that a batch truncates, with their lengths."""

    @property
    def plain(self) -> tuple[int, int, bool, str]:
        return self.global_batch_size, self.seed, self.shuffle, self.remainder


def scheduled(
    plan: Plan, stream: Stream, cache: str | None, opened: IndexedSource | None, order: Order
) -> tuple[IndexedSource, Schedule]:
    """`stream` and `opened` are the plan's."""
    if has_mix(plan):
        if order.group_by_length:
            raise UsageError(
                "batches of like length cannot keep the weights of a mix, since an input of long "
                "records would fill whole batches; pack each input and then mix, use concat for "
                f"the inputs' natural shares, {WRITE_FIRST}"
            )
        pool = pool_of(plan, stream, cache)
        return pool.source, _mixture(pool, order)
    if order.weights:
        raise UsageError("the weights are for a mix, and this dataset has none")
    if (source := opened) is None or plan.is_random:
        source = IndexedSource(plan, stream, cache, has_laps=True)
    if not order.group_by_length:
        return source, Schedule(len(source), *order.plain)
    if not order.shuffle:
        source.require_reordering("group_by_length", "leave it out")
    lengths = (Lengths(source, path, "group_by_length") for path in order.group_by_length)
    return source, Grouped(len(source), *order.plain, tuple(lengths))


def _mixture(pool: Pool, order: Order) -> Mixture:
    mix, sizes = pool.mix, tuple(map(len, pool.inputs))
    phases = _phases(mix, len(sizes), order)
    own = phases[0].weights
    lasting = dict(phases)  # without the mix's own, if step 0 replaces them
    drawn = [at for at in range(len(sizes)) if any(each[at] for each in lasting.values())]
    if empty := [at + 1 for at in drawn if not sizes[at]]:
        raise UsageError(f"input {empty[0]} of the mix has no records, so its weight cannot hold")
    means, lengths = [Fraction(1)] * len(sizes), {}  # of what is weighed, in one draw
    for at in drawn:
        if pool.pack:
            means[at] = Fraction(_packed(pool, pool.pack, at), sizes[at])
        elif mix.weigh_by is not None:
            lengths[at] = _weighed(pool.inputs[at], at, mix.weigh_by, order)
            means[at] = Fraction(lengths[at].total, sizes[at])
    phases = [Phase(step, _whole([*map(truediv, each, means)])) for step, each in phases]

    # An epoch does not depend on later weights, or a state could not go on under others.
    first = dict(phases)[0]
    if pool.count is not None:
        count = pool.count
    elif mix.count is not None:
        count = math.ceil(Fraction(mix.count * sum(first), sum(map(mul, first, means))))
    elif mix.stop_on_empty:
        count = min(size * sum(first) // w for size, w in zip(sizes, first, strict=True) if w)
    else:
        count = sum(compress(sizes, own))
    shared = count, *order.plain, tuple(phases), sizes, pool.seeds
    return WeighedMixture(*shared, lengths) if lengths else Mixture(*shared)


def _phases(mix: Mix, inputs: int, order: Order) -> list[Phase]:
    """The mix's own weights, and then each change."""

    def exact(weights: tuple[float, ...] | None) -> tuple[int, ...]:
        """As they print, so that 0.8 and 0.2 are exactly 4 to 1."""
        checked = replace(mix, weights=weights).checked_weights(inputs)
        return _whole([Fraction(str(weight)) for weight in checked])

    phases = [Phase(0, exact(mix.weights))]
    for step, given in sorted(order.weights):
        require_count("a step of the weights", step)
        try:
            weights = exact(given)
        except UsageError as error:
            raise UsageError(f"at step {step}, {error.cause}") from None
        phases += [Phase(step, weights)] * (weights != phases[-1].weights)
    return phases


def _weighed(source: IndexedSource, number: int, path: str, order: Order) -> Lengths:
    lengths = Lengths(source, path, "weigh_by")
    _require_weighable(number, path, lengths.total, lengths.longest, dict(order.cuts).get(path))
    return lengths


def _packed(pool: Pool, pack: Pack, number: int) -> int:
    """How many records, or items of the list that is weighed, went into an input's rows."""
    plan, path = pool.measured[number], pool.mix.weigh_by

    def measure() -> tuple[int, int]:
        stream, total, longest = build(plan), 0, 0
        if path is None:
            return stream.count or sum(stream.reduce_batches(len)), 0
        for lengths in lengths_in(stream, path, "weigh_by"):
            total, longest = total + int(lengths.sum()), int(lengths.max(initial=longest))
        return total, longest

    kind = f"weighed-{digest([path, len(list(plan.walk()))])}"
    total, longest = pool.inputs[number].remembered(kind, measure)
    if path is not None:
        loses = path in pack.field and pack.too_long in ("truncate", "drop")
        _require_weighable(number, path, total, longest, pack.length if loses else None)
    return int(total)


def _require_weighable(number: int, path: str, total: int, longest: int, cut: int | None) -> None:
    name = f"input {number + 1} of the mix"
    if not total:
        raise UsageError(f"{name} has only empty lists, so its weight cannot hold", field=path)
    if cut is not None and longest > cut:
        raise UsageError(
            f"{name} is weighed by items that a limit of {cut} would lose; cut each input and then "
            f"mix, as with select(set={{'{path}': '{path}[:{cut}]'}})",
            field=path,
        )


def _whole(weights: Sequence[Fraction]) -> tuple[int, ...]:
    """The least integers in the same ratios."""
    scale = math.lcm(*(each.denominator for each in weights))
    numbers = [int(each * scale) for each in weights]
    return tuple(each // math.gcd(*numbers) for each in numbers)
