"""A plan cut at its exchanges. The client and every worker build the same streams from it."""

import hashlib
import os
from functools import cached_property

from dscli.executors.cluster.exchange import Partition, gather
from dscli.executors.cluster.numbering import Renumbering
from dscli.executors.local import apply
from dscli.operations.base import Operation, Scope
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.versions import VERSION
from dscli.stream.stream import Batches, Epoch, Stream


class Phases:
    """Each phase starts with the read or an exchange, and then treats every record on its own."""

    def __init__(self, plan: Plan, first: Stream | None = None) -> None:
        """Opens the inputs, unless the `first` phase's stream has been built already."""
        read, *rest = (node.operation for node in plan.walk())
        assert isinstance(read, Read)
        self.plan, self.read, self.settings = plan, read, read.settings
        self.operations: list[list[Operation]] = [[read]]
        for operation in rest:
            if operation.scope is Scope.EXCHANGE:
                self.operations.append([])
            self.operations[-1].append(operation)
        self.last_phase = len(self.operations) - 1
        self.first = first or self._completed(0, apply(read))
        self.files = self.first.files

    def _completed(self, phase: int, stream: Stream) -> Stream:
        for operation in self.operations[phase][1:]:
            stream = apply(operation, stream)
        return stream

    def stream(self, phase: int, partition: Partition | None = None) -> Stream:
        """The stream at the end of a phase. After an exchange, it can read only `partition`."""
        if not phase:
            return self.first
        exchange = self.operations[phase][0]

        def source(epoch: Epoch) -> Batches:
            if partition is None:
                raise UsageError(
                    f"with --cluster, --scalars and --fill must come before {exchange.name}"
                )
            return gather(partition, self.inward, self.settings)

        exchanged = apply(exchange, self.stream(phase - 1))
        return self._completed(phase, exchanged.derive(source, count=exchanged.count))

    @cached_property
    def last(self) -> Stream:
        return self.stream(self.last_phase)

    def require_consecutive(self) -> None:
        """For whatever depends on the order, since a task reads whole files."""
        if self.read.config.cycle_length(self.first.ordered) != 1:
            raise UsageError("--cluster cannot interleave files (--cycle-length, --order tfds)")

    @cached_property
    def inward(self) -> Renumbering:
        return Renumbering.inward(self.files)

    @cached_property
    def outward(self) -> Renumbering:
        return Renumbering.outward(self.files)

    @cached_property
    def fingerprint(self) -> str:
        """Equal in two processes that run the same version and see the same inputs."""
        files = [
            (file.path if is_url(file.path) else os.path.abspath(file.path), file.size)
            for file in self.files
        ]
        return hashlib.sha256(ascii((VERSION, files)).encode()).hexdigest()
