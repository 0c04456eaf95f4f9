"""A plan whose records can each be fetched by an id.

The leaves number their records. Above them, an operation either changes each record, and then its
nodes run on those that are fetched, or it chooses among them, and then they run once on marks.
What does neither is a leaf itself, as a copy. A random one numbers its input's records anew, since
its numbers go by their positions.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.kernel import Rows
from dscli.loading.cache import Cache
from dscli.loading.contents import digest_of
from dscli.loading.files import Files, first_checksum, version_of
from dscli.loading.lookups import (
    FetchInLap,
    Lookup,
    grouped,
    in_any_lap,
    in_order,
    lookup_of,
    restored,
)
from dscli.loading.marks import blank_stream, blanked, blanks, marked, substituted, told_by_number
from dscli.loading.table import Access, Table, Unnumbered, copy_of, entry_for
from dscli.nodes.fields import RequireFields
from dscli.nodes.randomness import FIRST_LAP, Lap, Seed
from dscli.nodes.scan import Scan
from dscli.nodes.stream import Node, Source, Stream, Task
from dscli.nodes.unions import concatenated
from dscli.operations.base import Operation, Scope
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.plan.digests import UNKNOWN, digest, is_known
from dscli.plan.lowering import apply, named
from dscli.plan.plan import Plan
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import translate_errors
from dscli.storage.spans import Array
from dscli.storage.store import store_for

_MOST_EPOCHS = 1 << 20


def access_of(plan: Plan, epochs: int = 1) -> Access:
    """Opens the start of every file. What is above the plan repeats it for so many `epochs`."""
    operation = plan.operation
    below = min(epochs * (operation.epochs or 1), _MOST_EPOCHS)
    inputs = [access_of(each, below) for each in plan.inputs]
    if operation.random_fields != () and operation.scope in (Scope.ONE_TO_ONE, Scope.PER_RECORD):
        return _Random(operation.in_this_process(), inputs, epochs)
    if isinstance(operation, Read):
        once = operation.with_options(repeat=1)
        if once.scope is Scope.ONE_TO_ONE:
            node, times = _Changed(once, inputs), operation.options.repeat
            return node if times == 1 else _Chosen(Repeat(times), [node])
    if operation.scope is Scope.ONE_TO_ONE and len(inputs) == 1:
        return _Changed(operation.in_this_process(), inputs)
    if operation.numbers:
        return _Changed(operation, [_Paired(_ByPosition(), inputs)])
    if operation.chooses and inputs:
        return _Chosen(operation, inputs)
    return (_Paired if operation.pairs else _Copied)(operation, inputs)


@dataclass(frozen=True)
class _ByPosition(Operation):
    """A zip of one input: it changes nothing, but its ids are the records' positions."""

    pairs = True

    def build(self, stream: Stream) -> Stream:
        return stream


class _Branches(Access):
    """Its ids are those of its inputs, end to end."""

    def _open_inputs(self, cache: Cache, first: int) -> dict[object, Lookup]:
        self.first, given = first, {}
        for node in self.inputs:
            node.open(cache, first)
            given[node.stream.node.key], first = Lookup(node.fetch, node.count), first + node.count
        return given


class _Changed(_Branches):
    """Gives one record for each of its inputs'. A read then adds those of its files."""

    def __init__(self, operation: Operation, inputs: Sequence[Access]) -> None:
        super().__init__(operation, inputs)
        streams = [node.stream for node in inputs]
        if isinstance(operation, Read):
            # What a pass has kept in memory would have the marks of that pass, or lack them.
            plain = operation.with_config(deterministic=True, try_autocache=False)
            with translate_errors():
                self.stream = (plain if operation.paths else operation).build(
                    *streams, fetcher_of=Files
                )
        else:
            self.stream = apply(operation, *streams)
        self._own = list(self.stream.node.walk({each.node for each in streams}.__contains__))
        named(self.stream.node, operation.name)
        self._scan = next((each for each in self._own if isinstance(each, Scan)), None)
        if self._scan and isinstance(self._scan.reader, Files):
            self.files = self._scan.reader

    def open(self, cache: Cache, first: int) -> None:
        self._cache, self._given = cache, self._open_inputs(cache, first)
        self._first_of_files = first + sum(node.count for node in self.inputs)
        if self.files and self._scan:
            count = self.files.open(partial(entry_for, cache, "files", self))
            self._given[self._scan.key] = Lookup(in_any_lap(self.files.fetch), count)
        self.fetch, self.count = lookup_of(self.stream, self._given, self._start_of)

    def _start_of(self, stream: Stream) -> Batches:
        """An expression may look at the first records, which must not cost each process a sort."""

        def by_table(node: Access, task: Task) -> Batches:
            table = Table(access_of(node.plan), self._cache)
            yield from (rows for _, rows in in_order(table.fetch, table.count))

        varying = (node for node in self.inputs if node.varies and not node.stream.endless)
        tables = {each.stream.node.key: Source((), partial(by_table, each)) for each in varying}
        return substituted(stream, tables).batches(Task(replay=True))

    def marks(self) -> Stream:
        streams = [node.marks() for node in self.inputs]
        if files := self.files:
            count = self.first + self.count - self._first_of_files
            is_endless = self.stream.endless and files.repeats and count > 0
            known = {"count": None if is_endless else count, "steady": not self.varies}
            blank = files.marking(self._first_of_files, blank=True)
            streams.append(blank_stream(self.stream, blank, endless=is_endless, **known))
        return replace(concatenated(streams), reshuffles=self.stream.reshuffles)

    def marking_leaves(self) -> dict[object, Node]:
        leaves = super().marking_leaves()
        if self.files and self._scan:
            reader = self.files.marking(self._first_of_files, blank=False)
            leaves[self._scan.key] = replace(self._scan, reader=reader)
        return leaves

    def require_fields(self) -> None:
        super().require_fields()
        self._require_own_fields()

    def _require_own_fields(self) -> None:
        searches = (node for node in self._own if isinstance(node, RequireFields))
        if not all(map(self._finds, searches)) and not self.stream.endless:
            sum(self.stream.reduce_batches(len))  # which raises the error

    def _finds(self, node: RequireFields) -> bool:
        search, records = node.search(), lookup_of(node.inputs[0], self._given, self._start_of)
        with suppress(DscliError), translate_errors():  # a record's error waits until it is read
            return not records.size or any(search.finds_all(rows) for _, rows in in_order(*records))
        return not search.unseen()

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


class _Random(_Changed):
    """Its ids are the positions of its input's records, in one epoch after another.

    It may leave records out, if the random numbers do not decide which.
    """

    def __init__(self, operation: Operation, inputs: Sequence[Access], epochs: int) -> None:
        super().__init__(operation, inputs)
        self._epochs, self._drops = epochs, operation.scope is not Scope.ONE_TO_ONE
        self._seed = next(node for node in self._own if isinstance(node, Seed))
        self._input = inputs[0].stream.node.key

    def open(self, cache: Cache, first: int) -> None:
        if self._drops:
            self.require_no_code(f"the results of {self.operation.name}")
        self._cache, self._table = cache, Table(self.inputs[0], cache)
        self._given = {self._input: Lookup(self._table.fetch, self._table.count)}
        self._by_epoch: dict[int, FetchInLap] = {}
        self.first, self.count = first, self._table.count * self._epochs
        given = {self._seed.key: Lookup(self._seeded, self.count)}
        self.fetch = lookup_of(self.stream, given).fetch

    def _seeded(self, ids: Array, lap: Lap = FIRST_LAP) -> Rows:
        epochs, positions = divmod(ids, self._table.count)
        (groups, order), parts = grouped(epochs), []
        for epoch, at in groups:
            rows = self._unseeded(epoch)(positions[at], lap)
            own = lap._replace(epoch=lap.epoch * self._epochs + epoch)
            parts.append(self._seed.keyed(rows, positions[at].tolist(), own))
        return restored(parts, order)

    def _unseeded(self, epoch: int) -> FetchInLap:
        epoch *= self.inputs[0].varies
        if epoch not in self._by_epoch:
            given = {self._input: Lookup(self._table.in_epoch(epoch), self._table.count)}
            self._by_epoch[epoch] = lookup_of(self._seed.inputs[0], given, self._start_of).fetch
        return self._by_epoch[epoch]

    def _records_in(self, task: Task) -> tuple[FetchInLap, int]:
        """Those of its input, and the id of the first."""
        if task.epoch >= self._epochs:
            raise Unnumbered
        return self._table.in_epoch(task.epoch), self.first + task.epoch * self._table.count

    def marks(self) -> Stream:
        if self._drops:
            return blanked(substituted(self.stream, self.marking_leaves()))
        count = self._table.count
        return blank_stream(
            self.stream, lambda task: blanks(self._records_in(task)[1], count), count=count
        )

    def marking_leaves(self) -> dict[object, Node]:
        def source(task: Task) -> Batches:
            fetch, first = self._records_in(task)
            records = (rows for _, rows in in_order(fetch, self._table.count))
            yield from map(told_by_number, marked(records, first))  # it may warn of some

        return {self._input: Source((), source)}

    def require_fields(self) -> None:
        self._table.require_fields()
        self._require_own_fields()

    @property
    def is_numbered(self) -> bool:
        return not self.stream.endless

    @property
    def is_in_order(self) -> bool:
        return self._epochs == 1 and not self._drops

    @property
    def varies(self) -> bool:
        return True

    def versions(self) -> Any:
        return [*super().versions(), self._epochs]


class _Chosen(_Branches):
    """Passes some of its inputs' records on, in any order."""

    is_in_order = False

    def __init__(self, operation: Operation, inputs: Sequence[Access]) -> None:
        super().__init__(operation, inputs)
        self.stream = apply(operation, *(node.stream for node in inputs))

    @property
    def _goes_by_position(self) -> bool:
        return self.operation.fields == () and is_known(self._arguments)

    def open(self, cache: Cache, first: int) -> None:
        if not self._goes_by_position:
            self.require_no_code(what := f"what {self.operation.name} chooses")
            self.require_alike_in_laps(what, self.operation.fields)
        every = concatenated(self.operation.made_alike(*(node.stream for node in self.inputs)))
        every = every.values() if self.stream.codec == VALUES else every
        self.fetch, self.count = lookup_of(every, self._open_inputs(cache, first))

    def marks(self) -> Stream:
        if self._goes_by_position:
            return self.operation.build(*(node.marks() for node in self.inputs))
        return blanked(substituted(self.stream, self.marking_leaves()))


class _Leaf(Access):
    """Its ids are the positions of its records in the first epoch."""

    is_in_order = True

    def __init__(self, operation: Operation, inputs: Sequence[Access]) -> None:
        super().__init__(operation, inputs)
        self.stream = apply(operation, *(node.stream for node in inputs))

    def _require_first(self, task: Task) -> None:
        if task.epoch and self.varies:
            raise Unnumbered

    def marks(self) -> Stream:
        def source(task: Task) -> Batches:
            self._require_first(task)
            return blanks(self.first, self.count)

        return blank_stream(self.stream, source, count=self.count, steady=not self.varies)

    def marking_leaves(self) -> dict[object, Node]:
        def source(task: Task) -> Batches:
            self._require_first(task)
            return marked((rows for _, rows in in_order(self.fetch, self.count)), self.first)

        return {self.stream.node.key: Source((), source)}

    @property
    def is_numbered(self) -> bool:
        return not self.stream.endless


class _Paired(_Leaf):
    """Makes one record of those at one position of each input."""

    def open(self, cache: Cache, first: int) -> None:
        self._tables = [Table(node, cache) for node in self.inputs]
        counted = (replace(table.node.stream, count=table.count) for table in self._tables)
        self.first, self.count = first, self.operation.build(*counted).count or 0
        given = {each.node.stream.node.key: Lookup(each.fetch, each.count) for each in self._tables}
        self.fetch = lookup_of(self.stream, given).fetch

    def require_fields(self) -> None:
        for table in self._tables:
            table.require_fields()

    @property
    def is_numbered(self) -> bool:
        return not any(node.stream.endless for node in self.inputs)


class _Copied(_Leaf):
    def open(self, cache: Cache, first: int) -> None:
        copy = copy_of(self, cache)
        self.first, self.count, self.fetch = first, len(copy), in_any_lap(copy.fetch)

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
        files = (version_of(each) if each else UNKNOWN for each in self._files)
        return [*super().versions(), *files]
