"""What an operation of a plan offers for random access, and its records by their positions."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dscli.batch.batches import Batches, packed
from dscli.execution.executor import with_documents
from dscli.kernel import Rows
from dscli.loading.cache import Build, Cache, Entry, Facts, Writer
from dscli.loading.copies import Copy, write_copy
from dscli.loading.files import Files
from dscli.loading.lookups import FetchInLap, in_any_lap
from dscli.loading.marks import ids_of
from dscli.nodes.exchange import run_here
from dscli.nodes.randomness import FIRST_LAP, Lap
from dscli.nodes.stream import Node, Stream, Task
from dscli.operations.base import Operation
from dscli.plan.digests import arguments_of, digest, is_known
from dscli.plan.optimizer import optimized_stream
from dscli.plan.plan import Plan
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.versions import VERSION
from dscli.schema.paths import lies_under, lies_within
from dscli.storage.spans import Array, Index


class Unnumbered(Exception):
    """A leaf has other records in a later epoch, so what reads it is copied."""


class Access:
    """`stream` is the ordinary one. After `open`, it has `count` ids, from `first` on."""

    stream: Stream
    fetch: FetchInLap
    """In the codec of the stream. The ids count from its own first."""
    files: Files | None = None
    """Those that it reads itself."""
    first = count = 0
    has_laps = False
    """A Loader reads it, so nothing that random numbers decide may be cached."""

    def __init__(self, operation: Operation, inputs: Sequence["Access"]) -> None:
        self.operation, self.inputs = operation, inputs

    @property
    def plan(self) -> Plan:
        return Plan(self.operation, tuple(node.plan for node in self.inputs))

    def walk(self) -> Iterator["Access"]:
        for node in self.inputs:
            yield from node.walk()
        yield self

    def open(self, cache: Cache, first: int) -> None:
        raise NotImplementedError

    def marks(self) -> Stream:
        """Its records, in their order, as blank marks."""
        raise NotImplementedError

    def marking_leaves(self) -> dict[object, Node]:
        """For the key of each node that numbers records, one that gives them as marks."""
        return {key: leaf for each in self.inputs for key, leaf in each.marking_leaves().items()}

    def require_fields(self) -> None:
        """Catches a misspelt field, which no one lookup can."""
        for node in self.inputs:
            node.require_fields()

    @property
    def is_numbered(self) -> bool:
        """No leaf is endless."""
        return all(node.is_numbered for node in self.inputs)

    @property
    def is_in_order(self) -> bool:
        """Its ids are the positions of its records."""
        return all(node.is_in_order for node in self.inputs)

    @property
    def varies(self) -> bool:
        """Another epoch may have another order."""
        return self.operation.reorders or any(node.varies for node in self.inputs)

    @property
    def random_fields(self) -> tuple[str, ...] | None:
        """Those that another lap may change. None is all."""
        own, operation = [node.random_fields for node in self.inputs], self.operation
        if any(each != () for each in own) and not (operation.chooses or operation.name == "read"):
            return None
        own.append(operation.random_fields)
        return None if None in own else tuple(path for each in own for path in each or ())

    def require_alike_in_laps(self, what: str, fields: Sequence[str] | None = None) -> None:
        """For what is cached of these fields, or of all."""
        random = self.random_fields
        if not self.has_laps or random == () or fields == ():
            return
        if random and fields:
            pairs = ((path, other) for path in fields for other in random)
            if not any(lies_within(a, [b]) or lies_under(b, a) for a, b in pairs):
                return
        name = next(n.operation.name for n in self.walk() if n.operation.random_fields != ())
        raise UsageError(
            f"a Loader would have to cache {what}, and every epoch would then have the random "
            f"numbers of the first; put the random {name} after {self.operation.name}"
            + ", or leave out repeat, since a Loader goes on from epoch to epoch"
            * any(node.operation.epochs != 1 for node in self.walk())
        )

    @property
    def users_code(self) -> Operation | None:
        if not is_known(self._arguments):
            return self.operation
        return next(filter(None, (node.users_code for node in self.inputs)), None)

    @cached_property
    def _arguments(self) -> Any:
        return arguments_of(self.operation)

    def contents(self) -> Any:
        """The plan without its paths, and what its files hold."""
        return [self._arguments, *(node.contents() for node in self.inputs)]

    def content_digest(self) -> str | None:
        """Of the files that it reads itself."""
        return self.files.content_digest() if self.files else None

    def versions(self) -> Any:
        """Changes whenever its records may. A user's function is left out."""
        settings = self.stream.settings
        own = self._arguments if is_known(self._arguments) else self.operation.name
        how = settings.strict, settings.max_record_size, settings.float32
        return [own, how, digest(repr(self.stream.schema)), *(n.versions() for n in self.inputs)]

    def require_no_code(self, what: str) -> None:
        if operation := self.users_code:
            raise UsageError(
                f"random access would have to cache {what}, but the function given to "
                f"{operation.name} cannot be fingerprinted; write the dataset first, and index "
                "what was written"
            )


def entry_for(cache: Cache, kind: str, node: Access, build: Build) -> Entry:
    # Users who share a folder cannot read each other's entries, so each has their own.
    versions = [VERSION, os.getuid(), node.versions(), list(_times_of_change(node.stream))]
    return cache.entry(f"{kind}-{digest(versions)}" if is_known(versions) else None, build)


def _times_of_change(stream: Stream) -> Iterator[int]:
    """They show a file that was rewritten and given its old time again, as by `cp -p`."""
    for file in stream.files:
        with suppress(OSError):
            if not is_url(file.path):
                yield os.stat(file.path).st_ctime_ns


def remembered(cache: Cache, kind: str, node: Access, find: Callable[[], Any]) -> Any:
    """What `find` gives, as JSON. Data that needs no index needs no cache that can be written."""
    try:
        return entry_for(cache, kind, node, lambda writer: {"found": find()}).facts["found"]
    except StorageError as error:
        if error.file != cache.folder:
            raise
        return find()


def copy_of(node: Access, cache: Cache) -> Copy:
    what = f"the results of {node.operation.name}"
    node.require_no_code(what)
    node.require_alike_in_laps(what)

    def build(writer: Writer) -> Facts:
        node.stream.settings.note(f"{what} cannot be read in place, so the cache gets a copy")
        with _one_pass(node.stream) as batches:
            return write_copy(writer, batches)

    entry = entry_for(cache, "copy", node, build)
    return Copy(entry, entry.facts)


@contextmanager
def _one_pass(stream: Stream, epoch: int = 0) -> Iterator[Batches]:
    try:
        with (
            with_documents(stream),
            closing(packed(run_here(optimized_stream(stream), Task(epoch)))) as batches,
        ):
            yield batches
    finally:
        for forget in stream.recordings:
            forget()


class Table:
    """The records of a finite plan, by their positions."""

    fetch: FetchInLap

    def __init__(self, node: Access, cache: Cache) -> None:
        self.node, self._cache, self._is_copy = node, cache, False
        if node.is_numbered:
            node.open(cache, 0)
            if node.is_in_order:
                self.count, self.fetch = node.count, node.fetch
                return
            if (ids := self._ids(0)) is not None:
                self.count, self.fetch = len(ids), partial(_mapped, node, ids)
                return
        copy, self._is_copy = copy_of(node, cache), True
        self.count, self.fetch = len(copy), in_any_lap(copy.fetch)

    def in_epoch(self, epoch: int) -> FetchInLap:
        """For a `repeat` above it. Every epoch must have as many records."""
        if not (epoch and self.node.varies):
            return self.fetch
        if self._is_copy or (ids := self._ids(epoch)) is None or len(ids) != self.count:
            raise Unnumbered
        return partial(_mapped, self.node, ids)

    def _ids(self, epoch: int) -> Index | None:
        kind = f"order-{epoch}" if epoch else "order"
        entry = entry_for(self._cache, kind, self.node, partial(self._write_ids, epoch))
        return entry.array(*facts) if (facts := entry.facts.get("ids")) else None

    def require_fields(self) -> None:
        if not self._is_copy:
            self.node.require_fields()

    def _write_ids(self, epoch: int, writer: Writer) -> Facts:
        node = self.node
        item = "<u4" if node.count <= 2**32 else "<i8"
        try:
            marks = replace(node.marks(), recordings=node.stream.recordings)
            try:
                with writer.section() as place, _one_pass(marks, epoch) as batches:
                    for rows in batches:
                        writer.add_index(ids_of(rows).astype(item))
            except DscliError as error:
                if error.place:  # which is a mark's, so the records themselves must tell
                    sum(node.stream.reduce_batches(len))
                raise
        except Unnumbered:
            return {}
        return {"ids": [place, item]}


def _mapped(node: Access, ids: Index, positions: Array, lap: Lap = FIRST_LAP) -> Rows:
    return node.fetch(ids[positions].astype(np.int64), lap)
