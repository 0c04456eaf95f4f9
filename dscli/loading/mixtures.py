"""A Loader's steps over a mix, which keep its weights. Released orders may never change.

The inputs are read end to end, as one source. Each is its own endless run of permutations, and
how far a run has come after so many draws is a matter of arithmetic.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscli.loading.lengths import Lengths
from dscli.loading.schedule import MOST_EPOCHS, Latest, Positions, Schedule, permuted
from dscli.plan.digests import digest

_WINDOW, _WINDOW_EPOCHS = 1 << 18, 32
"""A window has so many draws, or so many times the inputs' records if that is fewer."""
_DRAW = 1 << 64
"""One, in the units of a remainder."""
_Counts = NDArray[np.object_]
"""Python's integers, since they may pass 2^63."""


class Phase(NamedTuple):
    step: int
    """Its first."""
    weights: tuple[int, ...]
    """Of records."""


class Progress(NamedTuple):
    """What a phase leaves to the next. If it were only whole records, an input whose share of each
    phase is under half a record would never be drawn.
    """

    given: tuple[int, ...]
    remainders: tuple[int, ...]
    """Of the division between each input and the next."""
    credits: tuple[int, ...]
    """With weights of items, how far each input has come into its next record."""

    def after(self, draws: Any, weights: tuple[int, ...]) -> "Progress":
        shares, remainders = _shares(draws, weights, self.remainders)
        return Progress(tuple(map(add, self.given, shares)), remainders, self.credits)


@dataclass(frozen=True)
class Mixture(Schedule):
    phases: tuple[Phase, ...]
    """The first is the mix's own, even if another follows it at step 0."""
    sizes: tuple[int, ...]
    seeds: tuple[int, ...]
    """The mix's, and then those of the shuffles after it."""
    _starts: dict[int, Progress] = field(default_factory=dict, kw_only=True)
    """Of the phases that have been reached."""

    def state_at(self, step: int) -> dict[str, Any]:
        changes = [each for each in self.phases[1:] if each.step < step]
        return {"weights": digest(changes)} if changes else {}

    def given(self, steps: range) -> _Counts:
        """A row for each step: how many records each input has given to the steps before it."""
        rows = []
        while steps:
            following = bisect_right(self.phases, steps.start, key=lambda phase: phase.step)
            phase, start = self.phases[following - 1], self._start_of(following - 1)
            end = self.phases[following].step if following < len(self.phases) else steps.stop
            own, steps = steps[: end - steps.start], steps[end - steps.start :]
            draws = self._draws(np.array(own, object)) - self._draws(phase.step)
            rows.append(self._given_after(start, draws, phase.weights))
        return np.concatenate(rows)

    def _start_of(self, number: int) -> Progress:
        starts, zeros = self._starts, (0,) * len(self.sizes)
        if not starts:
            starts[0] = Progress(zeros, (_DRAW // 2,) * (len(zeros) - 1), zeros)
        for at in range(len(starts), number + 1):
            (step, weights), start = self.phases[at - 1], starts[at - 1]
            draws = self._draws(self.phases[at].step) - self._draws(step)
            starts[at] = self._progress_after(start, draws, weights) if draws else start
        return starts[number]

    def _draws(self, steps: Any) -> Any:
        """Before a step, or each of several. Slots past an epoch's last record draw nothing."""
        size = self.global_batch_size
        return (
            steps // self.steps * min(self.records, self.steps * size) + steps % self.steps * size
        )

    def _given_after(self, start: Progress, draws: _Counts, weights: tuple[int, ...]) -> _Counts:
        """For each number of a phase's draws. It must not depend on when the phase will end."""
        return np.column_stack(start.after(draws, weights).given)

    def _progress_after(self, start: Progress, draws: int, weights: tuple[int, ...]) -> Progress:
        return start.after(draws, weights)

    def indexes(self, steps: range, part: range) -> Positions:
        def records(before: Sequence[int], after: Sequence[int]) -> list[Positions]:
            return list(map(add, self._runs(before, after), accumulate(self.sizes, initial=0)))

        return self._dealt(steps, part, records)

    def epochs(self, steps: range, part: range) -> Positions:
        """Each input counts its own."""

        def laps(size: int, start: int, stop: int) -> Positions:
            lap, at = divmod(start, size or 1)
            return lap % MOST_EPOCHS + np.arange(at, at + stop - start) // (size or 1)

        return self._dealt(steps, part, lambda *given: list(map(laps, self.sizes, *given)))

    def _dealt(
        self,
        steps: range,
        part: range,
        runs_of: Callable[[Sequence[int], Sequence[int]], list[Positions]],
    ) -> Positions:
        """The inputs take their turns in a random order, so that no rank has a favourite."""
        size, given = self.global_batch_size, self.given(range(steps.start, steps.stop + 1))
        counts = np.diff(given, axis=0).astype(np.int64)
        inputs = np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes)))
        turns = np.tile(inputs, len(steps)).repeat(counts.ravel())
        order, key = np.arange(len(turns)) % size, f"{self._key} turns"
        for at, draws in enumerate(given[:-1].sum(1)):
            own = order[at * size : (at + 1) * size]
            own[:] = permuted(own, len(own), key, draws)
        turns = turns[order + np.arange(len(turns)) // size * size]
        runs = np.concatenate(runs_of(*given[[0, -1]]))
        records = np.empty(len(steps) * size, np.int64)
        records[turns.argsort(kind="stable")] = runs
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


class _Line(NamedTuple):
    """An input's items in one window, end to end."""

    given: int
    """Its records before the window."""
    credit: int
    edges: Positions
    """Where each record starts, and the last ends."""
    turns: Positions
    """The draws that are its."""


@dataclass(frozen=True)
class WeighedMixture(Mixture):
    """The weights of its phases allow for each input's mean length, which settles how many records
    each gives to a window of draws. Within that, each input's items are spread evenly.
    """

    lengths: Mapping[int, Lengths]
    """By the number of each input that is drawn from."""
    _latest: Latest = field(default_factory=Latest)

    def _given_after(self, start: Progress, draws: _Counts, weights: tuple[int, ...]) -> _Counts:
        rows, size = [], self._window_size
        for own in np.split(draws, np.flatnonzero(np.diff(draws // size)) + 1):
            lines, _ = self._latest.of(self._window, start, own[0] // size, weights)
            within = (own % size).astype(np.int64)
            taken = np.column_stack([line.turns.searchsorted(within) for line in lines])
            rows.append(taken + np.array([line.given for line in lines], object))
        return np.concatenate(rows)

    def _progress_after(self, start: Progress, draws: int, weights: tuple[int, ...]) -> Progress:
        number, within = divmod(draws, self._window_size)
        lines, points = self._latest.of(self._window, start, number, weights)
        given, credits = [], []
        for before, credit, edges, turns in lines:
            taken = int(turns.searchsorted(within))
            passed = int(points[within] * (edges[-1] - credit)) if len(turns) else 0
            given.append(before + taken)
            credits.append(credit + passed - int(edges[taken]))
        return Progress(tuple(given), start.after(draws, weights).remainders, tuple(credits))

    @property
    def _window_size(self) -> int:
        return min(_WINDOW, _WINDOW_EPOCHS * sum(self.sizes))

    def _window(
        self, start: Progress, window: int, weights: tuple[int, ...]
    ) -> tuple[list[_Line], NDArray[np.float64]]:
        """Each record stands at the middle of its items, on a line from 0 to 1 that all share."""
        size = self._window_size
        given, after = (start.after(each * size, weights).given for each in (window, window + 1))
        runs, edges, points = self._runs(given, after), [], []
        credits = (0,) * len(runs) if window else start.credits
        for number, (run, credit) in enumerate(zip(runs, credits, strict=True)):
            lengths = self.lengths[number](run) if len(run) else run
            spans = lengths * 64 + 1  # so that empty lists are spread out too
            edges.append(own := np.concatenate([[0], spans.cumsum()]))
            points.append((own[1:] - spans / 2 - credit) / (own[-1] - credit))
        order = (merged := np.concatenate(points)).argsort(kind="stable")
        draws = np.empty(size, np.int64)
        draws[order] = np.arange(size)
        turns = np.split(draws, [*accumulate(map(len, runs))])
        return list(map(_Line, given, credits, edges, turns)), merged[order]


def _shares(
    draws: Any, weights: tuple[int, ...], remainders: tuple[int, ...]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """How many of the `draws` each has, and what remains of each halving of the inputs.

    It takes one number or `_Counts`. Unlike a rounded quota, no share ever goes down.
    """
    if len(weights) == 1 or not any(weights):
        return (draws,) * len(weights), remainders
    half = len(weights) // 2
    quota = draws * (_DRAW * sum(weights[:half])) // sum(weights) + remainders[half - 1]
    own, remainder = quota // _DRAW, quota % _DRAW
    left, before = _shares(own, weights[:half], remainders[: half - 1])
    right, after = _shares(draws - own, weights[half:], remainders[half:])
    return left + right, (*before, remainder, *after)
