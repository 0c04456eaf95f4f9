"""Counts records."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from dscli.kernel import Rows
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.inputs import FileRun
from dscli.nodes.stream import NO_FIELDS, Stream, Task
from dscli.runtime.errors import UsageError
from dscli.runtime.threads import ordered_map

_MOST_WORKERS = 1 << 20
_Counted = tuple[Counter[int], list[int] | None]
"""The records from each source, and from each run if those were counted apart."""


class Count(NamedTuple):
    """What `Dataset.count_files` found."""

    records: int | None
    """None if the stream is endless."""
    files: list[tuple[str, int]]
    """Each file's path and records."""
    pieces: list[int]
    """The records of each piece that a worker could be given, in order."""

    def by_worker(self, workers: int) -> list[int]:
        require_workers(workers)
        return [sum(self.pieces[worker::workers]) for worker in range(workers)]


def require_workers(workers: int) -> None:
    if not 1 <= workers <= _MOST_WORKERS:
        raise UsageError(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}")


def counting(stream: Stream, fast: bool = False) -> Aggregate[Count]:
    """A plain read is verified whole, but for what `fast` finds declared."""
    files = list(dict.fromkeys(stream.files))
    is_plain = len({node.operation for node in stream.node.walk()}) == 1

    def work(task: Task, stream: Stream) -> _Counted:
        by_source: Counter[int] = Counter()
        runs = stream.runs_in(task)
        if runs is None or (stream.live and not (fast and stream.count is not None)):
            for counts in stream.reduce_batches(Rows.count_by_source, task, paths=()):
                by_source.update(counts)
            return by_source, None
        # Order does not matter to a count, so whole files are read side by side.
        unread = [run for run in runs if not fast or run.declared is None]
        stream.settings.reporter.expect(sum(run.file.size or 0 for run in unread))
        count = partial(_count_run, fast=fast)
        pieces = list(ordered_map(count, runs, stream.settings.threads, purpose="read"))
        for run, total in zip(runs, pieces, strict=True):
            by_source[run.file.source] += total
        return by_source, pieces

    def add_up(found: list[_Counted]) -> Count:
        by_source: Counter[int] = Counter()
        for counts, _ in found:
            by_source.update(counts)
        each = [by_source[file.source] for file in files]
        paths = (file.path for file in files)
        return Count(by_source.total(), list(zip(paths, each, strict=True)), found[0][1] or each)

    return aggregate([stream], work, add_up, fields=NO_FIELDS, any_order=True, verifies=is_plain)


def _count_run(run: FileRun, fast: bool) -> int:
    return run.declared if fast and run.declared is not None else sum(map(len, run.batches()))
