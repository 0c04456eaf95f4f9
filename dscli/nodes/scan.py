"""The leaf that reads files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dscli.batch.batches import MixedBatches
from dscli.batch.pushdown import EVERYTHING, Pushdown
from dscli.nodes.stream import Node, Task


class FileRange(NamedTuple):
    """Consecutive slices of files, by their positions in the order of reading."""

    start: int
    stop: int | None
    size: int = 0
    piece: Any = None
    """If it is not all of its one slice, a `formats.pieces.Piece` of that."""


class Reader(Protocol):
    def __call__(self, task: Task, part: FileRange | None = None) -> MixedBatches:
        """The slices of a `part` come one after another, however the whole interleaves them."""

    def narrowed(self, pushdown: Pushdown) -> "Reader": ...

    def in_order(self, epoch: int) -> list[tuple[Any, Any]]:
        """Each `OpenFile` with its `FileSlice`, as a `FileRange` counts them."""


@dataclass(eq=False)
class Scan(Node):
    reader: Reader
    slices: int
    cycle: int = 1
    block: int = 1
    """It takes so many records in turn from each of `cycle` slices."""
    pushdown: Pushdown = EVERYTHING
    piece_count: Callable[[int], int] | None = None
    """Of a file of that size, if the cuts may not depend on the cluster."""

    def execute(self, task: Task) -> MixedBatches:
        return self.reader(task)
