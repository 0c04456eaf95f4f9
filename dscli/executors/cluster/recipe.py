"""A chain as plain values, from which the client and every worker build the same stream."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from dscli import __version__
from dscli.executors.cluster.exchange import Partition, gather
from dscli.executors.cluster.numbering import Renumbering
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url
from dscli.stream.stream import Batches, Epoch, Stream

Step = Callable[[Stream | None, Settings], Stream]
"""One stage that treats each record on its own, given the stream so far. It must pickle."""


class Phase(NamedTuple):
    """The stages up to the next shuffle, or to the end."""

    steps: Sequence[Step]
    seed: int = 0
    """Of the shuffle that ends it."""


class Chain:
    """Building it opens the inputs."""

    def __init__(
        self, phases: Sequence[Phase], settings: Settings, first: Stream | None = None
    ) -> None:
        """`first` is the first leg's stream, if it has been built already."""
        self.phases = phases
        self.settings = settings
        self.first = first or self._extended(None, phases[0])
        self.files = self.first.files

    def _extended(self, stream: Stream | None, phase: Phase) -> Stream:
        with translate_errors():
            for step in phase.steps:
                stream = step(stream, self.settings)
        assert stream
        return stream

    def stream(self, phase: int, partition: Partition | None = None) -> Stream:
        """The stream at the end of a leg. After a shuffle, it can read only `partition`."""
        if not phase:
            return self.first

        def source(epoch: Epoch) -> Batches:
            if partition is None:
                raise UsageError("with --cluster, --scalars and --fill must come before shuffle")
            return gather(partition, self.inward, self.settings)

        before = self.stream(phase - 1).reordered("shuffle")
        return self._extended(before.derive(source, count=before.count), self.phases[phase])

    @cached_property
    def last(self) -> Stream:
        return self.stream(len(self.phases) - 1)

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
        return hashlib.sha256(ascii((__version__, files)).encode()).hexdigest()
