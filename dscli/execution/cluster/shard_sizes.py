"""`--shard-size`. A shard starts where the last was full, which only the rows' sizes decide.

So every partition stores those, and one task for each part finds the cuts before the writing.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from dscli.execution.cluster.runner import ClusterRunner
from dscli.execution.cluster.scratch import new_path, read_range
from dscli.formats.base import Encoding
from dscli.kernel import offsets_of
from dscli.nodes.stream import Node, Stream, Task
from dscli.storage.base import Entry
from dscli.storage.source import ChunkFile
from dscli.storage.store import write_whole
from dscli.writing.sharding import require_another_file, rows_that_fit

Encoder = Callable[[ClusterRunner, Node, Stream], tuple[Stream, Encoding]]
_AT_ONCE = 1 << 20


def lengths_by_size(
    limit: int,
    counts: Sequence[int],
    folders: Sequence[str],
    encoder: Encoder,
    runner: ClusterRunner,
    root: Node,
) -> list[list[int]]:
    """For each part, which has one of the `folders`, the length of each shard."""
    width = len(counts) // len(folders)
    parts = [slice(first, first + width) for first in range(0, len(counts), width)]
    firsts = [first for part in parts for first in [0, *accumulate(counts[part])][:-1]]
    jobs = (
        (partial(_store_sizes, encoder, folders[at // width], first), Task(partition=at))
        for at, first in enumerate(firsts)
    )
    stored = runner.perform("measure", root, jobs, runner.division(root).sizes(0))
    cuts = ((partial(_cut, encoder, limit, stored[part]), Task()) for part in parts)
    return runner.perform("cut", root, cuts, [0] * len(parts))


def _store_sizes(
    encoder: Encoder, folder: str, first: int, runner: ClusterRunner, root: Node, task: Task
) -> Entry:
    stream, encoding = encoder(runner, root, root.inputs[0])
    frame, size = encoding.open_framer and encoding.open_framer(first), 0

    def blocks() -> Iterator[bytes]:
        nonlocal size
        for rows in stream.batches(task):
            offsets = np.frombuffer(offsets_of(frame(rows) if frame else rows), np.int64)
            size += 8 * len(rows)
            yield np.diff(offsets).astype("<i8").tobytes()

    write_whole(path := new_path(folder), blocks())
    return Entry(path, "file", size, version="")


def _cut(
    encoder: Encoder,
    limit: int,
    stored: Sequence[Entry],
    runner: ClusterRunner,
    root: Node,
    task: Task,
) -> list[int]:
    encoding, lengths, size = encoder(runner, root, root.inputs[0])[1], [0], 0
    for offsets in _offsets(stored):
        runner.interrupt()
        while len(offsets) > 1:
            within = partial(_count_within, offsets)
            if room := rows_that_fit(
                limit, encoding, lengths[-1], size, within, partial(_size_of_first, offsets)
            ):
                lengths[-1] += room
                size, offsets = size + _size_of_first(offsets, room), offsets[room:]
            else:
                require_another_file(len(lengths))
                lengths.append(size := 0)
    return lengths


def _offsets(stored: Sequence[Entry]) -> Iterator[np.ndarray]:
    for entry in stored:
        for start in range(0, size := entry.size or 0, _AT_ONCE):
            stop = min(size, start + _AT_ONCE)
            data = ChunkFile(read_range(entry, start, stop)).read(stop - start)
            yield np.concatenate([[0], np.frombuffer(data, "<i8").cumsum()])


def _count_within(offsets: np.ndarray, limit: int) -> int:
    return int(offsets.searchsorted(min(int(offsets[0]) + limit, offsets[-1]), "right")) - 1


def _size_of_first(offsets: np.ndarray, count: int) -> int:
    return int(offsets[count] - offsets[0])
