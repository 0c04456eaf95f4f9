"""Reads single files of a folder as records."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from dscli.formats.base import Seeker
from dscli.kernel import Rows
from dscli.layouts.tree.listing import BLOCK, Listing
from dscli.runtime.urls import is_url, shown
from dscli.storage.base import Entry
from dscli.storage.remote import RemoteStore
from dscli.storage.spans import Array, Index, changed
from dscli.storage.store import existing, store_for


def entries_of(folder: str, paths: Iterable[str]) -> Iterator[Entry]:
    """A bucket's folder is listed, which takes far fewer requests than a look at each file."""
    whole = (os.path.join(folder, path) for path in paths)
    if not is_url(folder):
        return map(existing, whole)
    store = store_for(folder)
    assert isinstance(store, RemoteStore)
    listed = {entry.path: entry for entry in store.files_below(folder)}
    return (listed.get(shown(path)) or existing(path) for path in whole)


def _stamp(path: str) -> int:
    return 0 if is_url(path) else zlib.crc32(repr(existing(path).version).encode())


class FileSeeker(Seeker):
    """Its index has a hash of each local file's size and time, to notice a change by."""

    item = "<u4"

    def __init__(
        self,
        folder: str,
        listing: Listing,
        positions: range,
        read: Callable[[list[int], list[str]], Rows],
    ) -> None:
        self._folder, self._listing, self._positions, self._read = folder, listing, positions, read

    def scan(self, write: Callable[[Array], None]) -> int:
        paths = self._listing.paths(self._positions)
        stamps = (_stamp(os.path.join(self._folder, path)) for path in paths)
        while block := list(islice(stamps, BLOCK)):
            write(np.array(block, self.item))
        return len(self._positions)

    def read(self, index: Index, records: Array) -> Rows:
        numbers = records.tolist()
        paths = [next(self._listing.paths(self._positions[at : at + 1])) for at in numbers]
        rows = self._read(numbers, paths)
        for path, stamp in zip(paths, index[records].tolist(), strict=True):
            if _stamp(whole := os.path.join(self._folder, path)) != stamp:
                raise changed(whole)
        return rows
