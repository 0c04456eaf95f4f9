"""A plan as nodes that can fetch any record by its id.

The leaves number their records. Above them, an operation either changes each record, and then it
runs on those that are fetched, or it chooses among them, and then it runs once on their marks.
What does neither is a leaf itself, as a copy.
"""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.execution.local import apply
from dscli.kernel import Rows
from dscli.loading.cache import Cache
from dscli.loading.contents import digest_of
from dscli.loading.digests import UNKNOWN, digest, is_known
from dscli.loading.files import Files, first_checksum, version_of
from dscli.loading.lookups import (
    Fetch,
    Inlet,
    Source,
    blank_stream,
    blanked,
    blanks,
    grouped,
    in_order,
    looked_up,
    marked,
    restored,
    with_inlet,
)
from dscli.loading.table import Node, Table, Unnumbered, copy_of, entry_for
from dscli.nodes.stream import Epoch, Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.plan.plan import Plan
from dscli.reading.reader import concat_streams
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import translate_errors
from dscli.storage.spans import Array
from dscli.storage.store import store_for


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
            entry_of = partial(entry_for, cache, "files", self)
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
            raise Unnumbered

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

    def content_digest(self) -> str:
        return digest([digest_of(each, None, self.stream.settings) for each in self._files if each])

    def versions(self) -> Any:
        return [
            *super().versions(),
            *(version_of(each) if each else UNKNOWN for each in self._files),
        ]


def _table_of(plan: Plan, cache: Cache) -> Table:
    return Table(node_of(plan), cache)
