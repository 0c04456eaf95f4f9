"""A dataset's records by their positions."""

import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from dscli.kernel import Rows, bundle_runs
from dscli.loading.cache import Cache, DamagedEntry, cache_folder
from dscli.loading.copies import Copy, write_copy
from dscli.loading.digests import digest
from dscli.loading.lookups import Fetch, Inlet, in_order, looked_up
from dscli.loading.nodes import node_of
from dscli.loading.table import Table
from dscli.operations.lists.padded import Padded
from dscli.operations.lists.transpose import transposed
from dscli.plan.plan import Plan
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.schema.types import UNSETTLED, Type
from dscli.storage.spans import Array
from dscli.stream.codec import VALUES
from dscli.stream.python_values import records_in, stacked_runs
from dscli.stream.stream import PAUSE, Batches, Epoch, Stream

Result = TypeVar("Result")
_KEPT_BATCHERS = 64
_ATTEMPTS = 8
"""One read may meet several damaged entries, one after the other."""


class _Batcher(NamedTuple):
    inlet: Inlet
    stream: Stream
    only_stacks: bool
    """Records are neither padded nor conformed on their way."""


class _Opened:
    """What a source holds in one process."""

    fetch: Fetch
    table: Table | None = None

    def __init__(self, plan: Plan, folder: str, pipe: Stream | None = None) -> None:
        self.cache = cache = Cache(folder)
        if pipe:
            entry = cache.entry(None, lambda writer: write_copy(writer, pipe.batches(Epoch())))
            copy = Copy(entry, entry.facts)
            self.stream, self.count, self.fetch = pipe, len(copy), copy.fetch
        else:
            self.table = table = Table(node_of(plan), cache)
            self.stream, self.count, self.fetch = table.node.stream, table.count, table.fetch
        self.version = self.table and digest(self.table.node.versions())
        self.decode = self.stream.codec.decoder()
        self.batchers: dict[str, _Batcher] = {}

    def rows(self, positions: Array) -> Rows:
        self.cache.require_untouched()
        return self.decode(self.fetch(positions))

    def fingerprint(self) -> str:
        if self.table:
            return digest([self.count, self.table.node.contents()])[:16]
        values = hashlib.sha256()  # a pipe has only its records to be known by
        for _, rows in in_order(self.rows, self.count):
            values.update(rows.joined())
        return values.hexdigest()[:16]


class IndexedSource:
    """Any record of a dataset, by its position. `Dataset.indexed` makes one.

    It can be pickled, and used by several threads and processes at once.
    """

    def __init__(self, plan: Plan, stream: Stream, cache: str | None = None) -> None:
        """`stream` is the plan's."""
        stream.require_finite("random access")
        self._plan, self._folder = plan, cache_folder(cache)

        def first_open() -> _Opened:
            opened = _Opened(plan, self._folder, stream if stream.live else None)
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
        opened = self._mending(lambda: _Opened(self._plan, self._folder))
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
        raise StorageError(cause, file=self._folder)

    def __repr__(self) -> str:
        return f"<dscli.IndexedSource records={self._count} fingerprint={self.fingerprint}>"

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> Any:
        """The record that iterating over the dataset gives at this position."""
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: Iterable[SupportsIndex]) -> list[Any]:
        """A list of records, read together."""
        return records_in(self.rows(indexes))

    def __iter__(self) -> Iterator[Any]:
        for _, rows in in_order(self.rows, self._count):
            yield from records_in(rows)

    def batch(
        self,
        indexes: Iterable[SupportsIndex],
        *,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
    ) -> Any:
        """These records as one, as `Dataset.batch` makes it: a dict of arrays."""
        rows = self.rows(indexes)
        if not rows:
            raise UsageError("a batch needs at least one index")
        padding = Padded(**Padded.pad_arguments(pad, pad_value, pad_to, truncate))
        return self.as_batches(rows, len(rows), padding)[0]

    @property
    def schema(self) -> Type:
        return self._opened.stream.schema

    @property
    def ordered(self) -> bool:
        return self._opened.stream.ordered

    def require_shuffling(self, remedy: str) -> None:
        """The ordering guard, for a Loader."""
        if self.ordered:
            problem = "the data is ordered, and shuffling would change its order"
            if self._opened.stream.guarded:
                raise UsageError(f"{problem}; use {remedy}")
            self.settings.warn(f"{problem}; going on because of --no-ordering-guard")

    @property
    def settings(self) -> Settings:
        return self._opened.stream.settings

    def rows(self, indexes: Iterable[SupportsIndex]) -> Rows:
        """The records as values, with their origins."""
        positions = self._positions(indexes)

        def read() -> Rows:
            opened = self._opened
            try:
                return opened.rows(positions)
            except DamagedEntry:
                if opened.table and vars(self).get("_opened") is opened:
                    vars(self).pop("_opened", None)
                raise

        return self._mending(read) if len(positions) else PAUSE

    def as_batches(self, rows: Rows, size: int, padding: Padded) -> list[Any]:
        """Every `size` of its `rows` as one record."""
        batchers, key = self._opened.batchers, repr(padding)
        with translate_errors():
            if not (batcher := batchers.get(key)):
                if len(batchers) >= _KEPT_BATCHERS:
                    batchers.clear()
                batcher = batchers[key] = self._batcher(padding)
            if batcher.only_stacks and (stacked := stacked_runs(rows, size)):
                return stacked
            runs = (rows[start : start + size] for start in range(0, len(rows), size))
            return [records_in(looked_up(batcher.stream, {batcher.inlet: run}))[0] for run in runs]

    def _batcher(self, padding: Padded) -> _Batcher:
        only_stacks = False

        def every(epoch: Epoch) -> Batches:
            return (rows for _, rows in in_order(self.rows, self._count))

        def as_lists(records: Stream) -> Stream:
            nonlocal only_stacks
            only_stacks = not records.steps and padding == Padded()
            bundles = records.values().map(lambda rows: bundle_runs(rows, len(rows) or 1))
            return transposed(bundles, UNSETTLED)

        inlet, stream = Inlet(every), self._opened.stream
        values = stream.derive(inlet, codec=VALUES, count=self._count, runs=stream.runs)
        batches = padding.padded(values, as_lists)
        if padding != Padded():
            # It learns from the first records, and must not depend on which are read first.
            with closing(batches.source(Epoch())) as first:
                next(first, None)
        return _Batcher(inlet, batches, only_stacks)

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
