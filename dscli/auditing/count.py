"""Counts records."""

from collections import Counter
from typing import NamedTuple

from dscli.core.pool import ordered_map
from dscli.core.stream import Epoch, FileRun, Stream
from dscli.kernel.rows import Rows


class Count(NamedTuple):
    records: int | None
    """None if the stream is endless."""
    files: list[tuple[str, int]]


def count_records(stream: Stream) -> Count:
    """Reads everything, and verifies every checksum."""
    if stream.endless:
        return Count(None, [])
    by_source: Counter[int] = Counter()
    if stream.runs is None or stream.live:
        for counts in stream.reduce_batches(Rows.count_by_source, Epoch()):
            by_source.update(counts)
    else:
        # Order does not matter to a count, so whole files are read side by side.
        stream.settings.reporter.expect(sum(run.file.size or 0 for run in stream.runs))
        totals = ordered_map(_count_run, stream.runs, stream.settings.threads, purpose="read")
        for run, total in zip(stream.runs, totals, strict=True):
            by_source[run.file.source] += total
    files = [(file.path, by_source[file.source]) for file in dict.fromkeys(stream.files)]
    return Count(by_source.total(), files)


def _count_run(run: FileRun) -> int:
    return sum(map(len, run.batches()))
