"""A Loader's steps over a mix, which keep its weights. Released orders may never change.

The inputs are read end to end, as one source. Each is its own endless run of permutations, and
how far a run has come after so many draws is a matter of arithmetic.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

import numpy as np

from dscli.loading.schedule import Positions, Schedule, permuted
from dscli.loading.source import IndexedSource
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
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

_INSTEAD = "write the mixture first, or use concat for the inputs' natural shares"


@dataclass(frozen=True)
class Mixture(Schedule):
    weights: tuple[int, ...]
    sizes: tuple[int, ...]
    seeds: tuple[int, ...]
    """The mix's, and then those of the shuffles after it."""

    def indexes(self, steps: range, part: range) -> Positions:
        """Slots past an epoch's last repeat their batch's first. No draw is dropped."""
        size = self.global_batch_size
        per_epoch = min(self.records, self.steps * size)
        key = " ".join(map(str, (self.seed, *self.seeds)))
        shuffles = self.shuffle or len(self.seeds) > 1
        batches = []
        for epoch, step in (divmod(each, self.steps) for each in steps):
            start = epoch * per_epoch + step * size
            drawn = self._drawn(start, min(start + size, (epoch + 1) * per_epoch), key, shuffles)
            batches.append(np.resize(drawn, size)[part.start : part.stop])
        return np.concatenate(batches)

    def _drawn(self, start: int, stop: int, key: str, shuffles: bool) -> Positions:
        """The inputs take their turns in a random order, so that no rank has a favourite."""
        before, after = (_shares(draws, self.weights) for draws in (start, stop))
        runs = []
        for number, first in enumerate(accumulate(self.sizes[:-1], initial=0)):
            size = self.sizes[number]
            for lap, positions in _laps(before[number], after[number], size):
                own = permuted(positions, size, f"{key} {number}", lap) if shuffles else positions
                runs.append(first + own)
        inputs = np.repeat(np.arange(len(self.sizes)), list(map(int.__sub__, after, before)))
        slots = permuted(np.arange(stop - start), stop - start, f"{key} turns", start)
        records = np.empty(stop - start, np.int64)
        records[np.argsort(inputs[slots], kind="stable")] = np.concatenate(runs)
        return records


def _shares(draws: int, weights: Sequence[int]) -> list[int]:
    """How many of the first `draws` each has. Unlike rounded quotas, none ever goes down."""
    if len(weights) == 1 or not draws:
        return [draws] * len(weights)
    left, right = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    own = (2 * draws * sum(left) + sum(weights)) // (2 * sum(weights))
    return _shares(own, left) + _shares(draws - own, right)


def _laps(start: int, stop: int, size: int) -> Iterator[tuple[int, Positions]]:
    while start < stop:
        lap, first = divmod(start, size)
        count = min(stop - start, size - first)
        yield lap, np.arange(first, first + count)
        start += count


def scheduled(
    plan: Plan,
    stream: Stream,
    cache: str | None,
    opened: IndexedSource | None,
    size: int,
    seed: int,
    shuffle: bool,
    remainder: str,
) -> tuple[IndexedSource, Schedule]:
    """The records, and which of them make up each step. `stream` and `opened` are the plan's."""
    if not _has_mix(plan):
        source = IndexedSource(plan, stream, cache) if opened is None else opened
        return source, Schedule(len(source), size, seed, shuffle, remainder)
    source, count, weights, sizes, seeds = _taken_apart(plan, stream, cache)
    return source, Mixture(count, size, seed, shuffle, remainder, weights, sizes, seeds)


def _has_mix(plan: Plan) -> bool:
    return any(isinstance(each.operation, Mix) for each in plan.walk())


def _taken_apart(
    plan: Plan, stream: Stream, cache: str | None
) -> tuple[IndexedSource, int, tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    if stream.live:
        raise UsageError(f"a Loader cannot keep the weights of a mix of pipes; {_INSTEAD}")
    later: list[Operation] = []
    seeds, count = [], None
    while not isinstance(mix := plan.operation, Mix):
        if isinstance(mix, Shuffle):
            seeds.append(mix.seed)
        elif isinstance(mix, Take) and mix == type(mix)(mix.count) and _is_endless(plan.inputs[0]):
            count = mix.count if count is None else count  # tf.data's way: repeat, mix and take
        elif mix.scope is Scope.ONE_TO_ONE and len(plan.inputs) == 1 and not plan.read:
            later.append(mix)
        else:
            name = "concat or repeat" if isinstance(mix, Read) else mix.name
            raise UsageError(
                f"a Loader cannot keep the weights of a mix that {name} follows; do that to each "
                f"input before the mix, {_INSTEAD}"
            )
        plan = plan.inputs[0]
    if any(map(_has_mix, plan.inputs)):
        raise UsageError(
            "a Loader cannot keep the weights of a mix inside a mix; give all the inputs to one "
            f"mix, {_INSTEAD}"
        )
    count = mix.count if count is None else count
    if count is None:
        stream.require_finite("a Loader")
    inputs = tuple(
        each.inputs[0] if each.operation == Repeat(None) else each for each in plan.inputs
    )
    sizes = tuple(len(IndexedSource(each, build(each), cache)) for each in inputs)
    weights = _whole(mix.checked_weights(len(inputs)))
    if empty := [at + 1 for at, size in enumerate(sizes) if weights[at] and not size]:
        raise UsageError(f"input {empty[0]} of the mix has no records, so its weight cannot hold")
    if count is None:
        drawn = [(size, weight) for size, weight in zip(sizes, weights, strict=True) if weight]
        first_spent = min(size * sum(weights) // weight for size, weight in drawn)
        count = first_spent if mix.stop_on_empty else sum(size for size, _ in drawn)
    pooled = Plan(Read((), ReadConfig(), ReadOptions(union=mix.union), stream.settings), inputs)
    for operation in reversed(later):
        pooled = pooled.then(operation)
    source = IndexedSource(pooled, build(pooled), cache)
    return source, count, weights, sizes, (mix.seed, *seeds)


def _whole(weights: Sequence[float]) -> tuple[int, ...]:
    """In the same ratios as they print, so that 0.8 and 0.2 are exactly 4 to 1."""
    exact = [Fraction(str(weight)) for weight in weights]
    scale = math.lcm(*(each.denominator for each in exact))
    return tuple(int(each * scale) for each in exact)


def _is_endless(plan: Plan) -> bool:
    return build(plan).endless
