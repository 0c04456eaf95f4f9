"""Counts records."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from dscli.kernel import Rows
from dscli.nodes.stream import Epoch, FileRun, Stream
from dscli.runtime.errors import UsageError
from dscli.runtime.threads import ordered_map

_MOST_WORKERS = 1 << 20


class Count(NamedTuple):
    records: int | None
    """None if the stream is endless."""
    files: list[tuple[str, int]]
    pieces: list[int]
    """The records of each piece that a worker could be given, in order."""

    def by_worker(self, workers: int) -> list[int]:
        require_workers(workers)
        return [sum(self.pieces[worker::workers]) for worker in range(workers)]


def require_workers(workers: int) -> None:
    if not 1 <= workers <= _MOST_WORKERS:
        raise UsageError(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}")


def count_records(stream: Stream, *, fast: bool = False) -> Count:
    """Reads everything and verifies every checksum, but for what `fast` finds declared."""
    if stream.endless:
        return Count(None, [], [])
    by_source: Counter[int] = Counter()
    files = list(dict.fromkeys(stream.files))
    if stream.runs is None or (stream.live and not (fast and stream.count is not None)):
        for counts in stream.reduce_batches(Rows.count_by_source, Epoch()):
            by_source.update(counts)
        pieces = [by_source[file.source] for file in files]
    else:
        # Order does not matter to a count, so whole files are read side by side.
        unread = [run for run in stream.runs if not fast or run.declared is None]
        stream.settings.reporter.expect(sum(run.file.size or 0 for run in unread))
        count = partial(_count_run, fast=fast)
        pieces = list(ordered_map(count, stream.runs, stream.settings.threads, purpose="read"))
        for run, total in zip(stream.runs, pieces, strict=True):
            by_source[run.file.source] += total
    return Count(by_source.total(), [(file.path, by_source[file.source]) for file in files], pieces)


def _count_run(run: FileRun, fast: bool) -> int:
    return (
        run.declared
        if fast and run.declared is not None
        else sum(map(len, run.batches(columns=True)))
    )
