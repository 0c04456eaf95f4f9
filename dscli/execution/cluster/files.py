"""Rows on their way between workers, in one temporary file for each task.

The partitions lie one after another in a file, so a partition is one byte range of each.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dscli.batch.batches import Batches, coalesced
from dscli.batch.sorting import sorted_by_key
from dscli.execution.cluster.scratch import new_path, read_range
from dscli.kernel import Rows, unpack_rows
from dscli.runtime.errors import StorageError
from dscli.runtime.settings import Settings
from dscli.storage.base import Entry
from dscli.storage.source import ChunkFile
from dscli.storage.store import write_whole

_EXTRACT = np.dtype([("partition", "u4"), ("file", "u4"), ("start", "i8"), ("stop", "i8")])


class Scattered(NamedTuple):
    entry: Entry
    extracts: np.ndarray[Any, Any]
    counts: np.ndarray[Any, Any]


class Partitions:
    """Every worker gets this, so the ranges are kept in an array."""

    def __init__(self, files: Sequence[Scattered], count: int) -> None:
        self._entries = [file.entry for file in files]
        extracts = np.concatenate([file.extracts for file in files])
        extracts["file"] = np.repeat(range(len(files)), [len(file.extracts) for file in files])

        def summed(numbers: np.ndarray[Any, Any]) -> list[int]:
            return list(map(int, np.bincount(extracts["partition"], numbers, count)))

        self.sizes = summed(extracts["stop"] - extracts["start"])
        self.counts = summed(np.concatenate([file.counts for file in files]))
        self._extracts = extracts[extracts["partition"].argsort(kind="stable")]

    def gather(self, number: int, settings: Settings) -> Batches:
        first, last = self._extracts["partition"].searchsorted([number, number + 1])
        batches = coalesced(self._read(self._extracts[first:last].tolist()))
        return sorted_by_key(batches, settings) if last - first > 1 else batches

    def _read(self, extracts: list[tuple[int, int, int, int]]) -> Batches:
        for _, number, start, stop in extracts:
            entry = self._entries[number]
            file = ChunkFile(read_range(entry, start, stop))
            while file.offset < stop - start:
                length = int.from_bytes(file.read(8), "little")
                packed = file.read_view(length)
                if not 0 < length == len(packed):
                    raise StorageError("a temporary file is cut short", file=entry.path)
                yield unpack_rows(packed)


def scatter(cuts: Iterable[tuple[int, Rows]], folder: str) -> Scattered:
    """`cuts` come in order of partition."""
    sizes: dict[int, int] = {}
    counts: dict[int, int] = {}

    def blocks() -> Iterator[bytes]:
        for partition, rows in cuts:
            packed = rows.packed()
            sizes[partition] = sizes.get(partition, 0) + 8 + len(packed)
            counts[partition] = counts.get(partition, 0) + len(rows)
            yield len(packed).to_bytes(8, "little") + packed

    write_whole(path := new_path(folder), blocks())
    extracts, lengths = np.zeros(len(sizes), _EXTRACT), np.fromiter(sizes.values(), np.int64)
    extracts["partition"], extracts["stop"] = list(sizes), lengths.cumsum()
    extracts["start"] = extracts["stop"] - lengths
    # The file never changes, so it needs no version to be resumed.
    entry = Entry(path, "file", int(lengths.sum()), version="")
    return Scattered(entry, extracts, np.fromiter(counts.values(), np.int64))
