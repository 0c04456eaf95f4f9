"""A dataset's records by their positions."""

import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from dscli.batch.batches import PAUSE, Batches
from dscli.batch.codec import VALUES
from dscli.batch.python_values import records_in
from dscli.kernel import Rows
from dscli.loading.access import access_of
from dscli.loading.cache import (
    Build,
    Cache,
    DamagedEntry,
    Entry,
    Facts,
    Listener,
    Writer,
    cache_folder,
)
from dscli.loading.copies import Copy, write_copy
from dscli.loading.digests import fingerprint_of
from dscli.loading.forms import Batcher, may_change
from dscli.loading.iteration import Shaper, first_of
from dscli.loading.lookups import FetchInLap, grouped, in_any_lap, in_order, restored
from dscli.loading.schedule import Draws
from dscli.loading.survey import Records, sampled, surveyed, without_costly_steps, witnesses_of
from dscli.loading.table import Table, entry_for, remembered
from dscli.nodes.randomness import FIRST_LAP, Lap
from dscli.nodes.stream import Stream, Task
from dscli.operations.lists.padded import Padded
from dscli.plan.digests import digest
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.runtime.errors import StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.schema.shortening import shortened
from dscli.schema.types import Type
from dscli.storage.spans import Array

Result = TypeVar("Result")
_KEPT_BATCHERS = 64
_ATTEMPTS = 8
"""One read may meet several damaged entries, one after the other."""


class _Opened:
    """What a source holds in one process."""

    fetch: FetchInLap
    table: Table | None = None
    shaper: Shaper | None = None

    def __init__(self, plan: Plan, folder: str, has_laps: bool, pipe: Stream | None = None) -> None:
        plan, listener = _listened_to(plan)
        self.cache = cache = Cache(folder, listener)
        if pipe and has_laps and plan.is_random:
            raise UsageError(
                "a Loader would have to cache what it makes of a pipe, and every epoch would then "
                "have the random numbers of the first; write the records to a file first"
            )
        if pipe:
            entry = cache.entry(None, lambda writer: write_copy(writer, pipe.batches(Task())))
            copy = Copy(entry, entry.facts)
            self.stream, self.count, self.fetch = pipe, len(copy), in_any_lap(copy.fetch)
        else:
            root = access_of(plan)
            for node in root.walk():
                node.has_laps = has_laps
            self.table = table = Table(root, cache)
            self.stream, self.count, self.fetch = table.node.stream, table.count, table.fetch
        self.version = self.table and digest(self.table.node.versions())
        self.decode = self.stream.codec.decoder()
        self.batchers: dict[str, Batcher] = {}
        self._entries: dict[str, Entry] = {}

    def rows(self, positions: Array, lap: Lap = FIRST_LAP) -> Rows:
        self.cache.require_untouched()
        return self.decode(self.fetch(positions, lap))

    def entry(self, kind: str, build: Build) -> Entry:
        cache, table = self.cache, self.table
        cache.require_untouched()
        if kind not in self._entries:
            made = entry_for(cache, kind, table.node, build) if table else cache.entry(None, build)
            self._entries[kind] = made
        return self._entries[kind]

    def fingerprint(self) -> str:
        if self.table:
            return fingerprint_of(self.count, self.table.node.contents())
        values = hashlib.sha256()  # a pipe has only its records to be known by
        for _, rows in in_order(self.rows, self.count):
            values.update(rows.joined())
        return values.hexdigest()[:16]


def _listened_to(plan: Plan) -> tuple[Plan, Listener]:
    """The same plan, whose warnings the cache can keep."""
    operations: list[Any] = [each.operation for each in plan.walk()]
    settings = next((each.settings for each in operations if hasattr(each, "settings")), Settings())
    listener = Listener(settings.reporter)

    def change(each: Plan) -> Plan:
        operation: Any = each.operation
        if isinstance(own := getattr(operation, "settings", None), Settings):
            operation = replace(operation, settings=replace(own, reporter=listener))
        return Plan(operation, each.inputs)

    return plan.rewritten(change), listener


class IndexedSource:
    """Any record of a dataset, by its position. `Dataset.indexed` makes one.

    It can be pickled, and used by several threads and processes at once.

    `source[i]` is the i-th record of iteration. It pickles, and is safe under threads, fork and
    spawn. Each read verifies the checksums that its format has, and a file that has changed since
    is an error, though a copy in the cache goes on giving what was copied.

    A URL is read by ranges, and of Arrow each record costs its whole batch. A remote ArrayRecord,
    remote Arrow batches over 4 MiB, and files on a server without ranges are copied.
    """

    def __init__(
        self, plan: Plan, stream: Stream, cache: str | None = None, has_laps: bool = False
    ) -> None:
        """`stream` is the plan's. `has_laps`: it is for a Loader."""
        stream.require_finite("random access")
        self.plan, self.folder, self._has_laps = plan, cache_folder(cache), has_laps

        def first_open() -> _Opened:
            opened = _Opened(plan, self.folder, has_laps, stream if stream.live else None)
            if opened.table:
                opened.table.require_fields()
            return opened

        self._opened = opened = self._mending(first_open)
        self._count, self._version = opened.count, opened.version
        self.fingerprint = self._mending(opened.fingerprint)
        """Of the plan without its paths, the count, and each file's size and first bytes."""

    def __getstate__(self) -> dict[str, Any]:
        if self._version is None:
            raise UsageError("a source that has read a pipe cannot be pickled; write it to a file")
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    @cached_property
    def _opened(self) -> _Opened:
        """After pickling, it is opened at the first read."""
        opened = self._mending(lambda: _Opened(self.plan, self.folder, self._has_laps))
        if (opened.count, opened.version) != (self._count, self._version):
            files = opened.stream.files
            raise StorageError(
                "the files have changed since they were indexed; call indexed() again",
                file=files[0].path if len(files) == 1 else None,
            )
        return opened

    def _mending(self, work: Callable[[], Result]) -> Result:
        """A damaged entry of the cache is removed when it is found, so a second try builds it."""
        with translate_errors():
            for _ in range(_ATTEMPTS):
                with suppress(DamagedEntry):
                    return work()
        cause = "the cache is damaged, and cannot be mended; choose another folder with cache="
        raise StorageError(cause, file=self.folder)

    def __repr__(self) -> str:
        return f"<dscli.IndexedSource records={self._count} fingerprint={self.fingerprint}>"

    def __len__(self) -> int:
        """The number of records."""
        return self._count

    def __getitem__(self, index: SupportsIndex) -> Any:
        """The record that iterating over the dataset gives at this position."""
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: Iterable[SupportsIndex]) -> list[Any]:
        """A list of records, read together."""
        return self._as_records(self.rows(indexes))

    def __iter__(self) -> Iterator[Any]:
        """Each record, in order."""
        for _, rows in in_order(self.rows, self._count):
            yield from self._as_records(rows)

    def _as_records(self, rows: Rows) -> list[Any]:
        if not (rows and self.plan.gives_batches):
            return records_in(rows)
        opened = self._opened
        if not opened.shaper:
            opened.shaper = Shaper(self.stream.schema, first_of(self._values().batches(Task()))[0])
        return opened.shaper(rows)

    def batch(
        self,
        indexes: Iterable[SupportsIndex],
        *,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
        pad_side: str | None = None,
        pad_mask: bool = False,
    ) -> Any:
        """These records as one: a dict of arrays, whose form does not depend on the indexes."""
        rows = self.rows(indexes)
        if not rows:
            raise UsageError("a batch needs at least one index")
        padding = Padded(
            **Padded.pad_arguments(pad, pad_value, pad_to, truncate, pad_side, pad_mask)
        )
        return self.batcher(padding)(rows, len(rows))[0]

    @property
    def stream(self) -> Stream:
        return self._opened.stream

    def require_reordering(self, what: str, remedy: str) -> None:
        """The ordering guard, for a Loader."""
        if self.stream.ordered:
            problem = f"the data is ordered, and {what} would change its order"
            if self.stream.guarded:
                raise UsageError(f"{problem}; {remedy}")
            self.stream.settings.warn(f"{problem}; going on because of --no-ordering-guard")

    def rows(self, indexes: Iterable[SupportsIndex]) -> Rows:
        """The records as values, with their origins."""
        positions = self._positions(indexes)
        return self._reading(lambda opened: opened.rows(positions)) if len(positions) else PAUSE

    def drawn(self, draws: Draws) -> Rows:
        """As `rows`, each with the random numbers of its lap."""
        if draws.epochs is None:
            return self.rows(draws.indexes)
        groups, order = grouped(draws.epochs)

        def read(opened: _Opened) -> list[Rows]:
            return [opened.rows(draws.indexes[at], Lap(draws.seed, epoch)) for epoch, at in groups]

        return restored(self._reading(read), order)

    def require_no_code(self, what: str) -> None:
        if table := self._opened.table:
            table.node.require_no_code(what)

    def using_entry(
        self, kind: str, write: Callable[[Writer, Stream], Facts], use: Callable[[Entry], Result]
    ) -> Result:
        """What `use` finds in the entry of the cache that `write` makes of all the values."""

        def build(writer: Writer) -> Facts:
            return write(writer, self._values())

        return self._reading(lambda opened: use(opened.entry(kind, build)))

    def _reading(self, work: Callable[[_Opened], Result]) -> Result:
        def read() -> Result:
            opened = self._opened
            try:
                return work(opened)
            except DamagedEntry:
                if opened.table and vars(self).get("_opened") is opened:
                    vars(self).pop("_opened", None)
                raise

        return self._mending(read)

    def batcher(self, padding: Padded) -> Batcher:
        """It gives all batches one form, which the first call finds."""
        batchers, key = self._opened.batchers, repr(padding)
        if not (batcher := batchers.get(key)):
            if len(batchers) >= _KEPT_BATCHERS:
                batchers.clear()
            with translate_errors():
                batcher = batchers[key] = Batcher(self._values(), self._form, padding)
        return batcher

    def _values(self) -> Stream:
        def every(task: Task) -> Batches:
            return (rows for _, rows in in_order(self.rows, self._count))

        stream = self.stream
        return stream.with_source(every, codec=VALUES, count=self._count, runs=stream.runs)

    def _records(self) -> Records:
        table, stream = self._opened.table, self.stream
        reads = [node.files for node in table.node.walk() if node.files] if table else []
        is_in_place = bool(reads) and all(files.need_no_pass for files in reads)
        schema, threads = stream.with_json_opened().schema, stream.settings.threads
        return Records(schema, self._count, self.rows, is_in_place, threads)

    @cached_property
    def _form(self) -> Type | None:
        """It is pickled, so that workers share it."""
        table, schema = self._opened.table, self.stream.with_json_opened().schema
        if not may_change(schema):
            return schema
        if table and table.node.users_code:
            return None
        is_cheap = not table or without_costly_steps(self.plan) == self.plan

        def find() -> Any:
            form = surveyed(self._records()) if is_cheap else self._sampled_form()
            return form and form.to_json()

        found = self.remembered("form", find)
        return Type.from_json(found) if found else None

    def holding_results(self) -> "IndexedSource":
        """The same, but a user's function is called on a sample now, and held to that form."""
        if not ((table := self._opened.table) and table.node.users_code):
            return self
        held = object.__new__(IndexedSource)
        vars(held).update(vars(self), _form=self._sampled_form(), _opened=copy(self._opened))
        held._opened.batchers = {}
        return held

    def _sampled_form(self) -> Type | None:
        def find() -> list[int]:
            plan = without_costly_steps(self.plan)
            with suppress(TypeConflictError, UsageError):  # only the steps made its inputs alike
                if plan != self.plan:
                    return witnesses_of(IndexedSource(plan, build(plan), self.folder)._records())
            return []

        form = sampled(self._records(), self.remembered("witnesses", find))
        paths = [path for each in self.plan.walk() for path in each.operation.shortens]
        return form and shortened(form, paths)

    def remembered(self, kind: str, find: Callable[[], Any]) -> Any:
        table, cache = self._opened.table, self._opened.cache
        return remembered(cache, kind, table.node, find) if table else find()

    def content_digests(self) -> list[str]:
        """Of what each read's files hold, in the order of the plan. The cache keeps them."""
        if not (table := self._opened.table):
            return [self.fingerprint]
        reads = (n for n in table.node.walk() if n.files or (n.stream.files and not n.inputs))
        with translate_errors():
            return [remembered(self._opened.cache, "digest", n, n.content_digest) for n in reads]

    def _positions(self, indexes: Iterable[SupportsIndex]) -> Array:
        count = self._count
        if isinstance(indexes, np.ndarray) and indexes.dtype.kind in "iu" and indexes.ndim == 1:
            given: Any = indexes
            least, most = (int(given.min()), int(given.max())) if len(given) else (0, -1)
        else:
            given = list(map(_integer, indexes))
            least, most = min(given, default=0), max(given, default=-1)
        if least < -count or most >= count:
            wrong = most if most >= count else least
            raise IndexError(f"index {wrong} is out of range for {count} records")
        positions = np.ascontiguousarray(given, np.int64)
        return np.where(positions < 0, positions + count, positions) if least < 0 else positions


class IndexTypeError(IndexError, TypeError):
    """numpy raises the one for such an index, and a list the other."""


def _integer(index: Any) -> int:
    try:
        if not isinstance(index, bool | np.bool_):  # a mask must not pass for the indexes 0 and 1
            return operator.index(index)
    except TypeError:
        pass
    raise IndexTypeError(
        f"an index is an integer, not {type(index).__name__}; batch() reads several records"
    )
