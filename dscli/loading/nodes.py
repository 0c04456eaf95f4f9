"""A plan as nodes that can fetch any record by its id.

The leaves number their records. Above them, an operation either changes each record, and then it
runs on those that are fetched, or it chooses among them, and then it runs once on their marks.
What does neither is a leaf itself, as a copy.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from dscli.executors.local import apply
from dscli.kernel import Rows
from dscli.loading.cache import Build, Cache, Entry, Facts, Writer
from dscli.loading.copies import Copy, write_copy
from dscli.loading.digests import UNKNOWN, described, digest, is_known
from dscli.loading.files import Files, first_checksum, version_of
from dscli.loading.lookups import (
    Fetch,
    Inlet,
    Source,
    blank_stream,
    blanked,
    blanks,
    grouped,
    ids_of,
    in_order,
    looked_up,
    marked,
    restored,
    with_inlet,
)
from dscli.operations.base import Operation, Scope
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.plan.plan import Plan
from dscli.reading.reader import concat_streams
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.versions import VERSION
from dscli.storage.spans import Array, Index
from dscli.storage.store import store_for
from dscli.stream.codec import VALUES
from dscli.stream.stream import Batches, Epoch, Stream


class _Unnumbered(Exception):
    """A leaf is endless, or has other records in a later epoch, so what reads it is copied."""


class Node:
    """`stream` is the ordinary one. After `open`, it has `count` ids, from `first` on."""

    stream: Stream
    first = count = 0
    _is_marking = False

    def __init__(self, operation: Operation, inputs: Sequence["Node"]) -> None:
        self.operation, self.inputs = operation, inputs

    @property
    def plan(self) -> Plan:
        return Plan(self.operation, tuple(node.plan for node in self.inputs))

    def open(self, cache: Cache, first: int) -> None:
        raise NotImplementedError

    def fetch(self, ids: Array) -> Rows:
        """In the codec of the stream. The ids count from its own first."""
        raise NotImplementedError

    def marks(self) -> Stream:
        """Its records, in their order, as blank marks."""
        raise NotImplementedError

    def mark_records(self, is_on: bool) -> None:
        """Makes marks of the rows of the `stream`."""
        self._is_marking = is_on
        for node in self.inputs:
            node.mark_records(is_on)

    def require_fields(self) -> None:
        """Catches a misspelt field, which no one lookup can."""
        for node in self.inputs:
            node.require_fields()

    @property
    def is_numbered(self) -> bool:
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
    def users_code(self) -> Operation | None:
        if not is_known(self._arguments):
            return self.operation
        return next(filter(None, (node.users_code for node in self.inputs)), None)

    @cached_property
    def _arguments(self) -> Any:
        is_ours = type(self.operation).__module__.startswith("dscli.")
        return [self.operation.name, described(self.operation.identity()) if is_ours else UNKNOWN]

    def contents(self) -> Any:
        """The plan without its paths, and what its files hold."""
        return [self._arguments, *(node.contents() for node in self.inputs)]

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


def entry_for(cache: Cache, kind: str, versions: Any, build: Build) -> Entry:
    key = f"{kind}-{digest([VERSION, versions])}" if is_known(versions) else None
    return cache.entry(key, build)


def node_of(plan: Plan) -> Node:
    """Opens the start of every file."""
    operation, inputs = plan.operation, list(map(node_of, plan.inputs))
    if isinstance(operation, Read):
        once = operation.with_options(repeat=1)
        if once.scope is Scope.ONE_TO_ONE:
            node, times = _Changed(once, inputs), operation.options.repeat
            return node if times == 1 else _Chosen(Repeat(times), [node])
    if operation.scope is Scope.ONE_TO_ONE and len(inputs) == 1:
        return _Changed(operation.in_this_process(), inputs)
    if operation.chooses and inputs:
        return _Chosen(operation, inputs)
    return (_Paired if operation.pairs else _Copied)(operation, inputs)


class _Branches(Node):
    """Its ids are those of its inputs, end to end."""

    _lookup: Stream
    _inlets: list[Source]

    def open(self, cache: Cache, first: int) -> None:
        self.first = first
        self._fetches: list[Fetch] = []
        counts: list[int] = []
        for node in self.inputs:
            node.open(cache, first + sum(counts))
            self._fetches.append(node.fetch)
            counts.append(node.count)
        self._settle(counts)

    def _settle(self, counts: list[int]) -> None:
        self._counts, self.count = counts, sum(counts)
        self._starts = np.array([0, *accumulate(counts)], np.int64)

    def fetch(self, ids: Array, searches: list[Any] | None = None) -> Rows:
        if len(self._inlets) == 1:
            return looked_up(self._lookup, {self._inlets[0]: self._fetches[0](ids)}, searches)
        branches = np.searchsorted(self._starts, ids, "right") - 1
        within, (groups, order) = ids - self._starts[branches], grouped(branches)
        given = {self._inlets[each]: self._fetches[each](within[at]) for each, at in groups}
        return restored([looked_up(self._lookup, given, searches)], order)


class _Changed(_Branches):
    """Gives one record for each of its inputs'. A read then adds those of its files."""

    files: Files | None = None

    def __init__(self, operation: Operation, inputs: Sequence[Node]) -> None:
        super().__init__(operation, inputs)
        streams = [with_inlet(node.stream) for node in inputs]
        self._inlets = [stream.source for stream in streams]
        if isinstance(operation, Read):
            # What a pass has kept in memory would have the marks of that pass, or lack them.
            plain = operation.with_config(deterministic=True, try_autocache=False)
            read = plain if operation.paths else operation
            with translate_errors():
                self.stream = read.build_with(self._fetcher_of, streams)
        else:
            self.stream = apply(operation, *streams)
        self._lookup = self.stream

    def _fetcher_of(self, *arguments: Any) -> Files:
        self.files = Files(*arguments)
        self._inlets.append(self.files)
        return self.files

    def open(self, cache: Cache, first: int) -> None:
        super().open(cache, first)
        for inlet, node in zip(self._inlets, self.inputs, strict=False):
            if isinstance(inlet, Inlet) and node.varies and not node.stream.endless:
                table = functools.cache(partial(_table_of, node.plan, cache))
                inlet.source = partial(self._by_table, node, table)
        if files := self.files:
            entry_of = partial(entry_for, cache, "files", self.versions())
            self._fetches.append(files.fetch)
            self._settle([*self._counts, files.open(entry_of)])

    def _by_table(self, node: Node, table: Callable[[], "Table"], epoch: Epoch) -> Batches:
        """An expression may look at the first records, which must not cost each process a sort."""
        if self._is_marking or epoch.number or not epoch.replay:
            return node.stream.batches(epoch)
        return (rows for _, rows in in_order(table().fetch, table().count))

    def marks(self) -> Stream:
        streams = [node.marks() for node in self.inputs]
        if self.files:
            blank, count = self.files.blank(self._first_of_files), self._counts[-1]
            is_endless = self.stream.endless and self.files.repeats and count > 0
            known = None if is_endless else count
            steady = not self.varies
            streams.append(
                blank_stream(self.stream, blank, count=known, endless=is_endless, steady=steady)
            )
        joined = streams[0] if len(streams) == 1 else concat_streams(streams)
        return replace(joined, reshuffles=self.stream.reshuffles)

    @property
    def _first_of_files(self) -> int:
        return self.first + int(self._starts[-2])

    def mark_records(self, is_on: bool) -> None:
        super().mark_records(is_on)
        if self.files:
            self.files.first_id = self._first_of_files if is_on else None

    def require_fields(self) -> None:
        super().require_fields()
        missing: list[set[str]] = []

        def fetch(ids: Array) -> Rows:
            searches: list[Any] = []
            rows = self.fetch(ids, searches)
            found = [set(search.missing) for search in searches]
            missing[:] = map(set.intersection, found, missing or found)
            return rows

        if self.stream.source in self._inlets or not self._searches():
            return
        with suppress(DscliError), translate_errors():  # a record's error waits until it is read
            if not self.count or any(not any(missing) for _ in in_order(fetch, self.count)):
                return
        if any(missing) and not self.stream.endless:
            sum(self.stream.reduce_batches(len))  # which raises the error

    def _searches(self) -> bool:
        searches: list[Any] = []
        with suppress(DscliError):
            looked_up(self._lookup, {}, searches)
        return bool(searches)

    @property
    def is_in_order(self) -> bool:
        return super().is_in_order and (not self.files or self.files.is_in_order)

    @property
    def varies(self) -> bool:
        return super().varies or (
            isinstance(self.operation, Read) and self.operation.config.shuffle_files
        )

    def contents(self) -> Any:
        return [*super().contents(), *(self.files.contents() if self.files else ())]

    def versions(self) -> Any:
        return [*super().versions(), self.files and self.files.versions]


class _Chosen(_Branches):
    """Passes some of its inputs' records on, in any order."""

    is_in_order = False

    def __init__(self, operation: Operation, inputs: Sequence[Node]) -> None:
        super().__init__(operation, inputs)
        self.stream = apply(operation, *(node.stream for node in inputs))
        streams = [with_inlet(node.stream) for node in inputs]
        self._inlets = [stream.source for stream in streams]
        alike = operation.made_alike(*streams)
        joined = alike[0] if len(alike) == 1 else concat_streams(alike)
        self._lookup = joined.values() if self.stream.codec == VALUES else joined

    @property
    def _goes_by_position(self) -> bool:
        return self.operation.fields == () and is_known(self._arguments)

    def open(self, cache: Cache, first: int) -> None:
        if not self._goes_by_position:
            self.require_no_code(f"what {self.operation.name} chooses")
        super().open(cache, first)

    def marks(self) -> Stream:
        if self._goes_by_position:
            return self.operation.build(*(node.marks() for node in self.inputs))
        self.mark_records(True)
        marks = self.stream.map(blanked)
        return blank_stream(marks, marks.batches, count=marks.count)


class _Leaf(Node):
    """Its ids are the positions of its records in the first epoch."""

    is_in_order = True

    def _derive(self, plain: Stream) -> None:
        self._plain = plain
        self.stream = plain.derive(self._batches, count=plain.count)

    def _batches(self, epoch: Epoch) -> Batches:
        if not self._is_marking:
            yield from self._plain.batches(epoch)
            return
        self._require_first(epoch)
        for start, rows in in_order(self.fetch, self.count):
            yield marked(rows, self.first + start)

    def _require_first(self, epoch: Epoch) -> None:
        if epoch.number and self.varies:
            raise _Unnumbered

    def marks(self) -> Stream:
        def source(epoch: Epoch) -> Batches:
            self._require_first(epoch)
            return blanks(self.first, self.count)

        return blank_stream(self.stream, source, count=self.count, steady=not self.varies)

    def mark_records(self, is_on: bool) -> None:
        self._is_marking = is_on

    @property
    def is_numbered(self) -> bool:
        return not self.stream.endless


class _Paired(_Leaf):
    """Makes one record of those at one position of each input."""

    def __init__(self, operation: Operation, inputs: Sequence[Node]) -> None:
        super().__init__(operation, inputs)
        streams = [with_inlet(node.stream) for node in inputs]
        self._inlets = [stream.source for stream in streams]
        self._derive(apply(operation, *streams))

    def open(self, cache: Cache, first: int) -> None:
        self._tables = [Table(node, cache) for node in self.inputs]
        counted = (replace(table.node.stream, count=table.count) for table in self._tables)
        self.first, self.count = first, self.operation.build(*counted).count or 0

    def fetch(self, ids: Array) -> Rows:
        given = zip(self._inlets, (table.fetch(ids) for table in self._tables), strict=True)
        return looked_up(self._plain, dict(given))

    def require_fields(self) -> None:
        for table in self._tables:
            table.require_fields()

    @property
    def is_numbered(self) -> bool:
        return not any(node.stream.endless for node in self.inputs)


class _Copied(_Leaf):
    def __init__(self, operation: Operation, inputs: Sequence[Node]) -> None:
        super().__init__(operation, inputs)
        self._derive(apply(operation, *(node.stream for node in inputs)))

    def open(self, cache: Cache, first: int) -> None:
        self._copy = copy_of(self, cache)
        self.first, self.count = first, len(self._copy)

    def fetch(self, ids: Array) -> Rows:
        return self._copy.fetch(ids)

    def require_fields(self) -> None:
        """Making the copy did."""

    @cached_property
    def _files(self) -> list[Any]:
        """Those that it opens itself."""
        paths = () if self.inputs else (file.path for file in self.stream.files)
        return [store_for(path).stat(path) for path in paths]

    def contents(self) -> Any:
        settings = self.stream.settings
        files = ([each.size, first_checksum(each, settings)] for each in self._files if each)
        return [*super().contents(), *files]

    def versions(self) -> Any:
        return [
            *super().versions(),
            *(version_of(each) if each else UNKNOWN for each in self._files),
        ]


def copy_of(node: Node, cache: Cache) -> Copy:
    what = f"the results of {node.operation.name}"
    node.require_no_code(what)

    def build(writer: Writer) -> Facts:
        node.stream.settings.note(f"{what} cannot be read in place, so the cache gets a copy")
        with _one_pass(node.stream) as batches:
            return write_copy(writer, batches)

    entry = entry_for(cache, "copy", node.versions(), build)
    return Copy(entry, entry.facts)


@contextmanager
def _one_pass(stream: Stream) -> Iterator[Batches]:
    try:
        with stream.open() as batches:
            yield batches
    finally:
        for forget in stream.recordings:
            forget()


class Table:
    """The records of a finite node, by their positions."""

    fetch: Fetch

    def __init__(self, node: Node, cache: Cache) -> None:
        self.node, self._is_copy = node, False
        if node.is_numbered:
            node.open(cache, 0)
            if node.is_in_order:
                self.count, self.fetch = node.count, node.fetch
                return
            entry = entry_for(cache, "order", node.versions(), self._write_ids)
            if facts := entry.facts.get("ids"):
                ids = entry.array(*facts)
                self.count, self.fetch = len(ids), partial(_mapped, node, ids)
                return
        copy, self._is_copy = copy_of(node, cache), True
        self.count, self.fetch = len(copy), copy.fetch

    def require_fields(self) -> None:
        if not self._is_copy:
            self.node.require_fields()

    def _write_ids(self, writer: Writer) -> Facts:
        node = self.node
        item = "<u4" if node.count <= 2**32 else "<i8"
        try:
            marks = replace(node.marks(), recordings=node.stream.recordings)
            try:
                with writer.section() as place, _one_pass(marks) as batches:
                    for rows in batches:
                        writer.add_index(ids_of(rows).astype(item))
            except DscliError as error:
                if error.place:  # which is a mark's, so the records themselves must tell
                    node.mark_records(False)
                    node.users_code or sum(node.stream.reduce_batches(len))
                raise
        except _Unnumbered:
            return {}
        finally:
            node.mark_records(False)
        return {"ids": [place, item]}


def _table_of(plan: Plan, cache: Cache) -> Table:
    return Table(node_of(plan), cache)


def _mapped(node: Node, ids: Index, positions: Array) -> Rows:
    return node.fetch(ids[positions].astype(np.int64))
