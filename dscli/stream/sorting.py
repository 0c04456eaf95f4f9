"""The one external sort, behind every stage that reorders more than fits in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from dscli import kernel
from dscli.kernel import Rows, release_freed_memory
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.threads import ordered_map, prefetch
from dscli.stream.spool import RowSpool
from dscli.stream.stream import Batches, Stream, coalesced, until_empty

_INDEX_BYTES = 32  # per row, while a run is sorted
_FAN_IN = 256
_SMALLEST_BLOCK = 1 << 14
_SHARED_BLOCK = 1 << 17


def keyed(stream: Stream, paths: Sequence[str] = (), *, reverse: bool = False) -> Stream:
    """Puts the key of the fields at `paths`, or of the whole record, before each untouched row."""
    key = stream.codec.decoder(paths).then(kernel.record_key(paths, reverse))
    return stream.map(kernel.with_key(key))


def map_positioned(
    work: Callable[[Rows, int], Rows], batches: Iterable[Rows], settings: Settings
) -> Batches:
    """Calls `work` on the pool, with each batch and the position of its first row."""

    def positioned() -> Iterator[tuple[Rows, int]]:
        position = 0
        for rows in filter(None, batches):
            yield rows, position
            position += len(rows)

    return ordered_map(lambda item: work(*item), positioned(), settings.threads)


def sorted_rows(batches: Iterable[Rows], settings: Settings, memory: int | None = None) -> Batches:
    """Sorts keyed rows, and takes their keys off."""
    with closing(sorted_by_key(batches, settings, memory)) as in_order:
        yield from map(kernel.strip_keys, in_order)


def sorted_by_key(
    batches: Iterable[Rows], settings: Settings, memory: int | None = None
) -> Batches:
    """Sorts keyed rows stably, holding about `memory` bytes (by default, all that is allowed)."""
    memory = memory or settings.memory
    block = min(BATCH_BYTES, max(_SMALLEST_BLOCK, memory // _FAN_IN))
    spool: RowSpool | None = None
    runs: list[range] = []
    held: list[Rows] = []
    size = 0

    def ahead(batches: Batches) -> Batches:
        # Small blocks mean little memory, and are not worth a thread's hand-over.
        return prefetch(batches, settings.threads if block >= _SHARED_BLOCK else 1)

    try:
        for rows in batches:
            held.append(rows)
            size += rows.footprint + _INDEX_BYTES * len(rows)
            if size >= memory:
                spool = spool or RowSpool(settings)
                runs.append(spool.append_run(ahead(_sort(held, block))))
                size = 0
        if spool is None:
            yield from ahead(_sort(held, BATCH_BYTES))
            return
        runs.append(spool.append_run(ahead(_sort(held, block))))
        release_freed_memory()
        fan_in = min(_FAN_IN, max(16, memory // block))
        while len(runs) > fan_in:
            with closing(spool) as previous:
                spool = RowSpool(settings)
                groups = [runs[at : at + fan_in] for at in range(0, len(runs), fan_in)]
                runs = [spool.append_run(_merge(previous, group, block)) for group in groups]
        yield from ahead(coalesced(_merge(spool, runs, BATCH_BYTES)))
    finally:
        if spool:
            spool.close()


def _sort(held: list[Rows], block: int) -> Batches:
    """Empties `held`, so that the run's memory is free once it has been read."""
    run = kernel.SortedRun(held)
    held.clear()
    return until_empty(run.take, block)


def _merge(spool: RowSpool, runs: list[range], block: int) -> Batches:
    merger = kernel.RunMerger()
    readers = [spool.read(run) for run in runs]

    def supply(number: int) -> None:
        if rows := next(readers[number], None):
            merger.supply(number, rows)

    for number in range(len(readers)):
        supply(number)
    while merger:
        rows, spent = merger.merge(block)
        yield rows
        if spent is not None:
            supply(spent)
