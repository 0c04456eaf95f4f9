"""A chain as plain values, from which the client and every worker build the same stream."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from dscli import __version__
from dscli.cluster.exchange import Partition, gather
from dscli.cluster.numbering import Renumbering
from dscli.core.errors import UsageError
from dscli.core.origins import explained
from dscli.core.settings import Settings
from dscli.core.stream import Batches, Epoch, Stream
from dscli.core.urls import is_url

Step = Callable[[Stream | None, Settings], Stream]
"""One stage that treats each record on its own, given the stream so far. It must pickle."""


class Leg(NamedTuple):
    """The stages up to the next shuffle, or to the end."""

    steps: Sequence[Step]
    seed: int = 0
    """Of the shuffle that ends it."""


class Chain:
    """Building it opens the inputs."""

    def __init__(
        self, legs: Sequence[Leg], settings: Settings, first: Stream | None = None
    ) -> None:
        """`first` is the first leg's stream, if it has been built already."""
        self.legs = legs
        self.settings = settings
        self.first = first or self._extended(None, legs[0])
        self.files = self.first.files

    def _extended(self, stream: Stream | None, leg: Leg) -> Stream:
        with explained():
            for step in leg.steps:
                stream = step(stream, self.settings)
        assert stream
        return stream

    def stream(self, leg: int, partition: Partition | None = None) -> Stream:
        """The stream at the end of a leg. After a shuffle, it can read only `partition`."""
        if not leg:
            return self.first

        def source(epoch: Epoch) -> Batches:
            if partition is None:
                raise UsageError("with --cluster, --scalars and --fill must come before shuffle")
            return gather(partition, self.inward, self.settings)

        before = self.stream(leg - 1).reordered("shuffle")
        return self._extended(before.derive(source, count=before.count), self.legs[leg])

    @cached_property
    def last(self) -> Stream:
        return self.stream(len(self.legs) - 1)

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
