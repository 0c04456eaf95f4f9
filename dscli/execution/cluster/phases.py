"""A plan's streams, in shares. The client and every worker build the same ones."""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from dscli.execution.cluster.epochs import Build, builds, like_the_first
from dscli.execution.cluster.numbering import Renumbering
from dscli.execution.cluster.steps import NotYetKnownError, Step, Steps
from dscli.execution.local import apply
from dscli.nodes.exchanges import by_part, stored
from dscli.nodes.shares import whole_by_shares
from dscli.nodes.stream import InputFile, Stream
from dscli.operations.base import Scope
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.versions import VERSION
from dscli.storage.permissions import Permissions

_WIDE = Scope.EXCHANGE, Scope.STREAM


class Phases:
    """A stage may need its input's records to be built, so a worker builds as far as it can."""

    def __init__(self, plan: Plan, first: Stream | None = None) -> None:
        """Opens the inputs, unless the plan is one read whose stream, `first`, is built already."""
        self.plan, self._nodes = plan, list(plan.walk())
        read = self._nodes[0].operation
        assert isinstance(read, Read)
        self.read, self.settings = read, read.settings
        self._leaves = {
            at: first or apply(node.operation)
            for at, node in enumerate(self._nodes)
            if not node.inputs
        }
        self.steps = Steps()
        self.rereads = any(node.operation.scope in _WIDE for node in self._nodes)
        """Whether there is more than one pass. The client says so if the goal takes several."""
        # Whatever is asked for while a stage is being built may serve any goal.
        self.steps.needs_order = lambda: self.rereads or not self._last
        self.stores_last: Callable[[], bool] = lambda: False
        """The client says whether the last stream is worth storing."""
        self._builds = list(builds(plan))
        self._stack: list[Stream] = []
        self._built = self._settled = 0
        """How many of those are built, and how many steps they declared."""
        self._last: Stream | None = None
        self._lock = threading.RLock()
        self._first_epochs: dict[int, Stream] = {}

    @property
    def last(self) -> Stream:
        with self._lock:
            if not self._last:
                del self.steps.declared[self._settled :]
                for build in self._builds[self._built :]:
                    kept = len(self._stack) - build.inputs
                    self._stack[kept:] = [self._build(build, self._stack[kept:])]
                    self._built, self._settled = self._built + 1, len(self.steps.declared)
                self._last = self._finished(self._stack[0])
            return self._last

    def _build(self, build: Build, inputs: list[Stream]) -> Stream:
        operation = self.steps.stage = self._nodes[build.node].operation
        self.steps.epoch = build.epoch
        stream = (
            apply(operation, *inputs) if inputs else self.steps.divided(self._leaves[build.node])
        )
        if isinstance(operation, Read) and operation.paths and stream.live:
            raise UsageError("with --cluster, an input cannot be a pipe")
        if operation.scope in _WIDE:
            stream = whole_by_shares(stream)
        if operation.is_costly and operation.fields is None:
            stream = stored(stream, lambda: self.rereads)
        stream = replace(stream, steady=not build.varies)
        first = self._first_epochs.setdefault(build.node, stream)
        return like_the_first(stream, first, operation.name) if build.epoch else stream

    def _finished(self, stream: Stream) -> Stream:
        if stream.parts:
            return by_part(stream)
        return stored(stream, lambda: self.stores_last()) if self._nodes[1:] else stream

    @property
    def profiled(self) -> Stream:
        """The last stream in its own order, on which the settled types depend."""
        return self._stack[0] if self.last.parts else self.last

    def receive(self, values: Sequence[tuple[int, bytes]]) -> None:
        """On a worker: the values of the steps that are done."""
        steps = self.steps
        with self._lock:
            new = {
                number: pickle.loads(data) for number, data in values if number not in steps.values
            }
            steps.values.update(new)
            if new or not steps.declared:
                with suppress(NotYetKnownError):
                    _ = self.last
            for number, step in enumerate(steps.declared):
                if step.then and steps.values.get(number) is not None:
                    step.then(steps.values[number])
                    step.then = None

    def step(self, number: int) -> Step:
        with self._lock:
            return self.steps.declared[number]

    @property
    def files(self) -> tuple[InputFile, ...]:
        return self.last.files

    @property
    def sources(self) -> Permissions:
        """Of the inputs that have been built so far."""
        streams = (*self._leaves.values(), *self._stack)
        return Permissions.of({file.path for stream in streams for file in stream.files})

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
            for leaf in self._leaves.values()
            for file in leaf.files
        ]
        return hashlib.sha256(ascii((VERSION, files)).encode()).hexdigest()
