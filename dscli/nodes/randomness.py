"""A record's random numbers. They depend only on the seeds, the operation, the epoch and its place.

A `Seed` node puts the state of a Philox generator before each row, as its key. The nodes above it
are then functions of their rows alone, on whichever thread or machine, and in a checkpoint too.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.kernel import Rows
from dscli.nodes.positions import Positions
from dscli.nodes.stream import Node, Stream, Task

if TYPE_CHECKING:
    from numpy.random import Generator

_KEY_BYTES = 16


class Lap(NamedTuple):
    """One of a Loader's passes over its records. Any other use of a plan is as the default."""

    seed: int = 0
    epoch: int = 0


FIRST_LAP = Lap()


@dataclass(eq=False)
class Seed(Node):
    """What it makes of its arguments may never change."""

    name: str
    seed: int
    depth: int
    """How many lie beneath it, so that two flips with one seed do not undo each other."""
    positions: Positions

    def execute(self, task: Task) -> Batches:
        start = self.positions.start(task)
        with self.inputs[0].open(task) as batches:
            for rows in batches:
                own = range(start, start := start + len(rows))
                yield self.keyed(rows, own, Lap(epoch=task.epoch)) if rows else rows

    def keyed(self, rows: Rows, positions: Iterable[int], lap: Lap) -> Rows:
        words = f"{self.name} {self.depth} {self.seed:d} {lap.seed:d} {lap.epoch:d}"
        key = hashlib.shake_128(words.encode()).digest(_KEY_BYTES)
        states = [key + position.to_bytes(8, "little") for position in positions]
        return kernel.key_by_rows(rows, kernel.rows_from_list(states))


def seeded(stream: Stream, operation: str, seed: int) -> Stream:
    """Its rows are keyed. `generators` reads the keys, and `kernel.strip_keys` the records."""
    depth = max((n.depth + 1 for n in stream.node.walk() if isinstance(n, Seed)), default=0)
    positions = Positions.of(stream)
    node = Seed((stream,), operation, seed, depth, positions, needs=(positions,), one_to_one=True)
    return stream.derive(node)


def generators(keyed: Rows) -> Iterator["Generator"]:
    from numpy.random import Generator, Philox

    for key, counter in _states(keyed):
        yield Generator(Philox(key=key, counter=counter))


def uniform_draws(keyed: Rows, count: int) -> Iterator[list[float]]:
    """The first numbers of each of the `generators`, which take far longer to make than to set."""
    from numpy.random import Generator, Philox

    generator = Generator(bits := Philox(0))
    unused = bits.state
    for key, counter in _states(keyed):
        bits.state = {**unused, "state": {"key": key, "counter": counter}}
        yield generator.random(count).tolist()


def _states(keyed: Rows) -> Iterator[tuple[Any, Any]]:
    import numpy as np

    words = np.frombuffer(kernel.keys_of(keyed, 0).joined(), np.uint64).reshape(-1, 3)
    counters = np.zeros((len(words), 4), np.uint64)
    counters[:, 2] = words[:, 2]  # a record's draws count in the lower half
    return zip(words[:, :2], counters, strict=True)
