"""A stable sort by uniform keys between workers, through one temporary file for each share.

Each share is sorted and stored, and the top bits of the keys cut every such file into the same
partitions. A partition is then one byte range of each file, and the partitions in order are the
sorted stream.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from dscli.executors.cluster.numbering import Renumbering
from dscli.executors.cluster.scratch import new_path, read_range
from dscli.kernel import Rows, unpack_rows
from dscli.runtime.errors import StorageError
from dscli.runtime.settings import Settings
from dscli.storage.base import Entry
from dscli.storage.source import ChunkFile
from dscli.storage.store import write_whole
from dscli.stream.sorting import sorted_by_key, sorted_rows
from dscli.stream.stream import Batches, coalesced


class Scattered(NamedTuple):
    name: str
    offsets: list[int]
    """Where each partition starts, and the last one ends."""
    counts: list[int]


class Partition(NamedTuple):
    folder: str
    extracts: list[tuple[str, int, int, int]]
    """Each file's name and size, and the range of it."""
    records: int
    size: int


def partition_of(number: int, folder: str, files: Sequence[Scattered]) -> Partition:
    extracts = [
        (name, offsets[-1], offsets[number], offsets[number + 1])
        for name, offsets, counts in files
        if counts[number]
    ]
    size = sum(stop - start for _, _, start, stop in extracts)
    return Partition(folder, extracts, sum(file.counts[number] for file in files), size)


def scatter(
    keyed: Batches, partitions: int, folder: str, outward: Renumbering, settings: Settings
) -> Scattered:
    sizes, counts = [0] * partitions, [0] * partitions

    def blocks(ranked: Batches) -> Iterator[bytes]:
        for partition, rows in (cut for batch in ranked for cut in _cut(batch, partitions)):
            packed = outward.packed_rows(rows.packed())
            sizes[partition] += 8 + len(packed)
            counts[partition] += len(rows)
            yield len(packed).to_bytes(8, "little") + packed

    with closing(sorted_by_key(keyed, settings)) as ranked:
        write_whole(path := new_path(folder), blocks(ranked))
    return Scattered(os.path.basename(path), [0, *accumulate(sizes)], counts)


def _partition_at(keyed: Rows, partitions: int, position: int) -> int:
    key = keyed[position : position + 1].joined()[4:12]
    return int.from_bytes(key, "big") * partitions >> 64


def _cut(keyed: Rows, partitions: int) -> Iterator[tuple[int, Rows]]:
    partition_at = partial(_partition_at, keyed, partitions)
    start = 0
    while start < len(keyed):
        partition = partition_at(start)
        stop = bisect_left(range(len(keyed)), partition + 1, start, key=partition_at)
        yield partition, keyed[start:stop]
        start = stop


def gather(partition: Partition, inward: Renumbering, settings: Settings) -> Batches:
    def keyed() -> Batches:
        for name, size, start, stop in partition.extracts:
            # The file never changes, so it needs no version to be resumed.
            entry = Entry(os.path.join(partition.folder, name), "file", size, version="")
            file = ChunkFile(read_range(entry, start, stop))
            while file.offset < stop - start:
                length = int.from_bytes(file.read(8), "little")
                packed = file.read_view(length)
                if not 0 < length == len(packed):
                    raise StorageError("a temporary file is cut short", file=entry.path)
                yield unpack_rows(inward.packed_rows(packed))

    return sorted_rows(coalesced(keyed()), settings)
