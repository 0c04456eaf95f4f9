"""A Loader's steps over a mix, which keep its weights. Released orders may never change.

The inputs are read end to end, as one source. Each is its own endless run of permutations, and
how far a run has come after so many draws is a matter of arithmetic.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np

from dscli.loading.lengths import Lengths
from dscli.loading.schedule import Latest, Positions, Schedule, permuted
from dscli.plan.digests import digest

_WINDOW, _WINDOW_EPOCHS = 1 << 18, 32
"""A window has so many draws, or so many times the inputs' records if that is fewer."""


class Phase(NamedTuple):
    step: int
    """Its first."""
    weights: tuple[int, ...]
    """Of records."""


@dataclass(frozen=True)
class Mixture(Schedule):
    phases: tuple[Phase, ...]
    """The first is the mix's own, even if another follows it at step 0."""
    sizes: tuple[int, ...]
    seeds: tuple[int, ...]
    """The mix's, and then those of the shuffles after it."""

    def state_at(self, step: int) -> dict[str, Any]:
        changes = [each for each in self.phases[1:] if each.step < step]
        return {"weights": digest(changes)} if changes else {}

    def given(self, step: int) -> list[int]:
        """How many records each input has given to the steps before this one."""
        at = max(0, bisect_left(self.phases, (step,)) - 1)
        return self._given_until(step, self.phases[at], self._given_before[at])

    @cached_property
    def _given_before(self) -> list[list[int]]:
        """Each phase."""
        given = [[0] * len(self.sizes)]
        for phase, following in pairwise(self.phases):
            given.append(self._given_until(following.step, phase, given[-1]))
        return given

    def _given_until(self, step: int, phase: Phase, before: list[int]) -> list[int]:
        draws = self._draws(step) - self._draws(phase.step)
        return self._given_in(phase.weights, before, draws) if draws else before

    def _draws(self, step: int) -> int:
        """Slots past an epoch's last record draw nothing, and no draw is dropped."""
        (epoch, step), size = divmod(step, self.steps), self.global_batch_size
        return epoch * min(self.records, self.steps * size) + step * size

    def _given_in(self, weights: tuple[int, ...], before: list[int], draws: int) -> list[int]:
        """After so many draws of a phase. It must not depend on when the phase will end."""
        return list(map(add, before, _shares(draws, weights)))

    def indexes(self, steps: range, part: range) -> Positions:
        """The inputs take their turns in a random order, so that no rank has a favourite."""
        size, given = self.global_batch_size, [*map(self.given, [*steps, steps.stop])]
        turns, key = [], f"{self._key} turns"
        for before, after in pairwise(given):
            counts = list(map(int.__sub__, after, before))
            slots = permuted(np.arange(count := sum(counts)), count, key, sum(before))
            turns.append(np.arange(len(counts)).repeat(counts)[slots])
        firsts = accumulate(self.sizes, initial=0)
        runs = np.concatenate(list(map(add, self._runs(given[0], given[-1]), firsts)))
        records = np.empty(len(steps) * size, np.int64)
        records[np.concatenate(turns).argsort(kind="stable")] = runs
        records[-size:] = np.resize(records[-size : len(runs)], size)  # padding repeats its batch
        return records.reshape(-1, size)[:, part.start : part.stop].ravel()

    @property
    def _key(self) -> str:
        return " ".join(map(str, (self.seed, *self.seeds)))

    def _runs(self, before: Sequence[int], after: Sequence[int]) -> list[Positions]:
        """The records that each input gives between those counts, by their positions in it."""
        runs, shuffles = [], self.shuffle or len(self.seeds) > 1
        for number, (size, start, stop) in enumerate(zip(self.sizes, before, after, strict=True)):
            laps, key = [np.empty(0, np.int64)], f"{self._key} {number}"
            while start < stop:
                lap, at = divmod(start, size)
                positions = np.arange(at, min(at + stop - start, size))
                laps.append(permuted(positions, size, key, lap) if shuffles else positions)
                start += len(positions)
            runs.append(np.concatenate(laps))
        return runs


@dataclass(frozen=True)
class WeighedMixture(Mixture):
    """The weights of its phases allow for each input's mean length, which settles how many records
    each gives to a window of draws. Within that, each input's items are spread evenly.
    """

    lengths: Mapping[int, Lengths]
    """By the number of each input that is drawn from."""
    _latest: Latest = field(default_factory=Latest)

    def _given_in(self, weights: tuple[int, ...], before: list[int], draws: int) -> list[int]:
        size = min(_WINDOW, _WINDOW_EPOCHS * sum(self.sizes))
        number, within = divmod(draws, size)
        start = super()._given_in(weights, before, number * size)
        stop = super()._given_in(weights, before, (number + 1) * size)
        turns = self._latest.of(self._turns, start, stop)
        return [at + int(own.searchsorted(within)) for at, own in zip(start, turns, strict=True)]

    def _turns(self, before: Sequence[int], after: Sequence[int]) -> list[Positions]:
        """For each input, the draws of a window that are its own."""
        points = []
        for number, run in enumerate(self._runs(before, after)):
            lengths = self.lengths[number](run) if len(run) else run
            spans = lengths * 64 + 1  # so that empty lists are spread out too
            points.append((spans.cumsum() - spans / 2) / spans.sum())
        order = np.concatenate(points).argsort(kind="stable")
        draws = np.empty_like(order)
        draws[order] = np.arange(len(order))
        return np.split(draws, np.cumsum(list(map(len, points[:-1]))).astype(int))


def _shares(draws: int, weights: Sequence[int]) -> list[int]:
    """How many of the first `draws` each has. Unlike rounded quotas, none ever goes down."""
    if len(weights) == 1 or not draws:
        return [draws] * len(weights)
    left, right = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    own = (2 * draws * sum(left) + sum(weights)) // (2 * sum(weights))
    return _shares(own, left) + _shares(draws - own, right)
