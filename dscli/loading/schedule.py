"""Which records make up each step. Released orders may never change."""

import hashlib
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dscli import kernel
from dscli.runtime.errors import UsageError, require_positive
from dscli.runtime.text import counted

_ROUNDS = 10
MOST_EPOCHS = 1 << 62
Positions = NDArray[np.int64]
Result = TypeVar("Result")


def permuted(positions: Positions, count: int, seed: int | str, epoch: int) -> Positions:
    """A permutation of range(count), at these positions."""
    digest = hashlib.shake_128(f"{seed} {epoch}".encode()).digest(8 * _ROUNDS)
    keys, side = struct.unpack(f"<{_ROUNDS}Q", digest), math.isqrt(count - 1) + 1
    return np.frombuffer(kernel.permute(positions.data, count, side, keys), np.int64)


class Draws(NamedTuple):
    indexes: Positions
    seed: int
    epochs: Positions | None
    """How often each record has come before. None if no random numbers go by that."""

    def part(self, at: slice) -> "Draws":
        return Draws(self.indexes[at], self.seed, None if self.epochs is None else self.epochs[at])


@dataclass(frozen=True)
class Schedule:
    """Steps count on across epochs."""

    records: int
    global_batch_size: int
    seed: int
    shuffle: bool
    remainder: str

    def __post_init__(self) -> None:
        if not self.steps:
            advice = "; a remainder of pad fills one" * bool(self.records)
            raise UsageError(
                f"the data has {counted(self.records, 'record')}, too few for a batch of "
                f"{self.global_batch_size}{advice}"
            )

    @property
    def steps(self) -> int:
        """In one epoch."""
        whole, rest = divmod(self.records, self.global_batch_size)
        return whole + (rest > 0 and self.remainder == "pad")

    def slots(self, steps: range, part: range) -> Positions:
        """For steps of one epoch, a row each: where that `part` of a batch stands in the epoch."""
        starts = (steps.start % self.steps + np.arange(len(steps))) * self.global_batch_size
        return starts[:, None] + np.arange(part.start, part.stop)

    def indexes(self, steps: range, part: range) -> Positions:
        """Their records, end to end. Slots past the last repeat the epoch's first."""
        positions = self.slots(steps, part).ravel() % self.records
        epoch = steps.start // self.steps
        return permuted(positions, self.records, self.seed, epoch) if self.shuffle else positions

    def epochs(self, steps: range, part: range) -> Positions:
        """For each of the `indexes`."""
        return np.full(len(steps) * len(part), steps.start // self.steps % MOST_EPOCHS, np.int64)

    def draws(self, steps: range, part: range, is_random: bool) -> Draws:
        epochs = self.epochs(steps, part) if is_random else None
        return Draws(self.indexes(steps, part), self.seed, epochs)

    def state_at(self, step: int) -> dict[str, Any]:
        """What else decided the steps before this one, for a Loader's state."""
        return {}


class Latest:
    """The last two results of one function. Unlike `lru_cache`, it pickles."""

    def __init__(self) -> None:
        self._kept: list[tuple[Any, Any]] = []

    def of(self, make: Callable[..., Result], *arguments: Any) -> Result:
        made: Result | None = next((each for key, each in self._kept if key == arguments), None)
        if made is None:
            made = make(*arguments)
            self._kept = [(arguments, made), *self._kept[:1]]
        return made


def part_of_batch(size: int, rank: int, world_size: int, remainder: str) -> range:
    """A rank's slice of each global batch. It checks what needs no data."""
    require_positive("the global batch size", size)
    require_positive("the world size", world_size)
    if size > 2**31:
        raise UsageError(f"the global batch size must be at most 2^31, not {size}")
    if not 0 <= rank < world_size:
        raise UsageError(f"the rank must be from 0 to {world_size - 1}, not {rank}")
    if size % world_size:
        raise UsageError(f"a global batch of {size} cannot be divided among {world_size} ranks")
    if remainder not in ("drop", "pad"):
        raise UsageError(f"the remainder is drop or pad, not {remainder!r}")
    return range(rank * size // world_size, (rank + 1) * size // world_size)
