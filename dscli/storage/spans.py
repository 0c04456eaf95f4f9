"""Many ranges of one file's bytes at once, as rows."""

import os
from collections.abc import Callable
from itertools import chain
from typing import Any, Protocol, TypeAlias

import numpy as np

from dscli import kernel
from dscli.kernel import Fault, Rows
from dscli.runtime.errors import StorageError, storage_error
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry, requested
from dscli.storage.source import Source
from dscli.storage.store import store_for

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
CHANGED = "the file has changed since it was indexed"
_NEAR = 1 << 15
"""A gap of this many bytes costs less than another request."""
_LONGEST_REQUEST = 8 << 20


class Index(Protocol):
    """An array that may lie on disk, and so takes only arrays of int64 as subscripts."""

    def __len__(self) -> int: ...

    def __getitem__(self, numbers: Array, /) -> Array: ...


def with_next(index: Index, records: Array) -> tuple[Array, Array]:
    """The items of these records, and those that follow them."""
    first, second = index[np.column_stack([records, records + 1])].T.copy()
    return first, second


def changed(path: str) -> StorageError:
    return StorageError(f"{CHANGED}; call indexed() again", file=path)


def require_unchanged(entry: Entry) -> None:
    """A remote store checks this with each request."""
    if not is_url(entry.path) and store_for(entry.path).stat(entry.path) != entry:
        raise changed(entry.path)


def origins_of(rows: Rows) -> Array:
    """The source, index and position of each row."""
    return np.frombuffer(kernel.origins_of(rows), np.int64).reshape(-1, 3)


def placed(rows: Rows, source: int | Array, indexes: int | Array, positions: int | Array) -> Rows:
    """The same rows, with these origins."""
    origins = np.empty((len(rows), 3), np.int64)
    origins[:, 0], origins[:, 1], origins[:, 2] = source, indexes, positions
    return kernel.with_origins(rows, origins.data)


class Spans:
    """Reads a file that `can_seek`. It holds nothing open, so it is safe under threads and fork."""

    def __init__(self, source: Source, number: int) -> None:
        self._entry, self._number = source.entry, number
        self._path = None if is_url(source.entry.path) else os.fsencode(source.entry.path)

    @staticmethod
    def can_seek(source: Source) -> bool:
        return source.entry.seekable and not source.live and source.plain_size is not None

    def read(
        self, starts: Array, stops: Array, records: Array, parse: Callable[[Rows], Rows]
    ) -> Rows:
        """What `parse` makes of these bytes. The arrays are contiguous int64."""
        if self._path is None:
            rows = kernel.rows_from_list(self._requested(starts.tolist(), stops.tolist()))
            return parse(placed(rows, self._number, records, starts))
        entry = self._entry
        try:
            rows, version = kernel.read_spans(
                self._path, starts.data, stops.data, self._number, records.data
            )
        except OSError as error:
            raise storage_error(error, entry.path) from error
        if version == entry.version:
            return parse(rows)
        if isinstance(entry.version, tuple) and version[:2] == entry.version[:2]:
            try:  # it was written to in place, and a checksum may tell where
                parse(rows)
            except Fault as fault:
                fault.message += f" ({CHANGED})"
                raise
        raise changed(entry.path)

    def read_at(self, offset: int, size: int) -> bytes:
        """Of a remote file, with one request for just these bytes."""
        return self._requested([offset], [min(offset + size, self._entry.size or 0)])[0]

    def _requested(self, starts: list[int], stops: list[int]) -> list[bytes]:
        from dscli.storage.remote import RemoteStore

        store = store_for(self._entry.path)
        assert isinstance(store, RemoteStore)
        groups: list[list[tuple[int, int]]] = []
        for span in sorted(set(zip(starts, stops, strict=True))):
            is_near = groups and span[0] - groups[-1][-1][1] <= _NEAR
            if is_near and span[1] - groups[-1][0][0] <= _LONGEST_REQUEST:
                groups[-1].append(span)
            else:
                groups.append([span])

        def request(group: list[tuple[int, int]]) -> list[tuple[tuple[int, int], bytes]]:
            first = group[0][0]
            data = store.read_bytes(self._entry, first, group[-1][1])
            return [((start, stop), data[start - first : stop - first]) for start, stop in group]

        found = dict(chain.from_iterable(requested(request, groups)))
        return [found[span] for span in zip(starts, stops, strict=True)]
