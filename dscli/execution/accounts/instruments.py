"""Fits a plan's nodes with meters as they are lowered, and with a checkpoint if there is one."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from dscli.execution.accounts.lines import describer
from dscli.nodes.meters import FILES, OUT, Ledger, Meter
from dscli.nodes.stream import Choose, Node, Paths, Stream
from dscli.operations.base import Operation
from dscli.operations.read import Read
from dscli.plan.lowering import Finish

if TYPE_CHECKING:
    from dscli.execution.checkpoint.placing import Checkpoint


class Lowered(NamedTuple):
    stream: Stream
    is_counted: bool
    """Else it gives one record for each that it gets."""
    files: Stream | None
    """For a read, the records of its own files."""


class Instruments:
    """A cluster's workers get a copy, whose ledger is their own."""

    def __init__(self, drops: bool = False, checkpoint: "Checkpoint | None" = None) -> None:
        self.drops, self.checkpoint = drops, checkpoint
        self.ledger = Ledger()
        self.lowered: dict[int, Lowered] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Instruments, (self.drops, self.checkpoint)

    def finishes(self) -> Iterator[Finish]:
        return (partial(self.fitted, step) for step in count())

    def fitted(
        self, step: int, operation: Operation, inputs: Sequence[Stream], stream: Stream
    ) -> Stream:
        given = {each.node for each in inputs}
        own = list(stream.node.walk(lambda node: node in given or node.meter))
        counted = _counted(stream.node, own)
        is_read = isinstance(operation, Read)
        files = _files(stream) if _files(stream).node in own and (is_read or not inputs) else None
        drops = self.drops and counted and inputs and not is_read
        describe = describer(inputs[0]) if drops else None
        identity = self.checkpoint.identity(step, [*inputs, stream]) if self.checkpoint else ""
        ways, varies = count(1), operation.varies and not is_read
        for node in own:
            counts = (OUT,) * (node is counted) + (FILES,) * bool(files and node is files.node)
            way = next(ways) if isinstance(node, Choose) or node.drops_apart else 0
            node.meter = Meter(self.ledger, step, counts, describe, way, identity, varies)
            if drops:  # a reader may skip nothing that would have to be shown
                node.fields = Paths()
                if isinstance(node, Choose):
                    node.predicate = None
        self.lowered[step] = Lowered(stream, bool(counted), files)
        if not self.checkpoint:
            return stream
        meter = Meter(self.ledger, step)
        return self.checkpoint.placed(operation, inputs, stream, own, meter, self.drops)


def _counted(node: Node, own: Collection[Node]) -> Node | None:
    """The last that changes the number of records."""
    while node in own and node.one_to_one:
        node = node.inputs[0].node
    return node if node in own else None


def _files(stream: Stream) -> Stream:
    while stream.node.inputs:
        stream = stream.node.inputs[-1]
    return stream
