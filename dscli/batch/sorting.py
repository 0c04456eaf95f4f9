"""The one external sort, behind every stage that reorders more than fits in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import Batches, coalesced, load_of, until_empty
from dscli.batch.columns import Batch, as_rows
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows, release_freed_memory
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.threads import ordered_map, prefetch

INDEX_BYTES = 32  # per row, while a run is sorted
_MOST_PARTS, _LEAST_PART = 8, 1 << 16
_FAN_IN = 256
_LEAST_FAN_IN = 3
_SMALLEST_BLOCK = 1 << 14
_SHARED_BLOCK = 1 << 17


class _Run(NamedTuple):
    offsets: range
    widest: int
    """Its largest block, which a merge may have to hold. A block has at least one whole row."""


def map_positioned(
    work: Callable[[Rows, int], Rows], batches: Iterable[Batch], settings: Settings
) -> Batches:
    """Calls `work` on the pool, with each batch and the position of its first row."""

    def positioned() -> Iterator[tuple[Batch, int]]:
        position = 0
        for rows in filter(None, batches):
            yield rows, position
            position += len(rows)

    room = settings.in_flight() // 4
    return ordered_map(
        lambda item: work(as_rows(item[0]), item[1]),
        positioned(),
        settings.threads,
        load=lambda item: load_of(item[0], room),
    )


def sorted_by_key(
    batches: Iterable[Rows], settings: Settings, memory: int | None = None
) -> Batches:
    """Sorts keyed rows stably, holding about `memory` bytes (by default, all that is allowed)."""
    memory = memory or settings.memory
    block = min(BATCH_BYTES, max(_SMALLEST_BLOCK, memory // _FAN_IN))
    batch = settings.batch_bytes()
    spool: RowSpool | None = None
    runs: list[_Run] = []
    held: list[Rows] = []
    size = 0
    # Small blocks mean little memory, and are not worth a thread's hand-over.
    threads = settings.threads if block >= _SHARED_BLOCK else 1

    try:
        for rows in batches:
            held.append(rows)
            size += rows.footprint + INDEX_BYTES * len(rows)
            if size >= memory:
                spool = spool or RowSpool(settings)
                runs.append(_spill(spool, _sort(held, block, settings), threads))
                size = 0
        if spool is None:
            in_order = _sort(held, batch, settings)
            yield from prefetch(in_order, threads) if size > batch else in_order
            return
        runs.append(_spill(spool, _sort(held, block, settings), threads))
        release_freed_memory()
        while len(groups := _mergeable(runs, max(memory, 16 * block))) > 1:
            with closing(spool) as previous:
                spool = RowSpool(settings)
                runs = [_spill(spool, _merge(previous, group, block)) for group in groups]
        yield from prefetch(coalesced(_merge(spool, runs, batch), batch // 2), threads)
    finally:
        if spool:
            spool.close()


def _spill(spool: RowSpool, blocks: Batches, threads: int = 1) -> _Run:
    widest = 0

    def measured() -> Batches:
        nonlocal widest
        for rows in blocks:
            widest = max(widest, rows.footprint)
            yield rows

    return _Run(spool.append_run(measured(), threads), widest)


def _mergeable(runs: list[_Run], memory: int) -> list[list[_Run]]:
    """Groups of neighbours, of each of which one block fits in `memory`."""
    groups: list[list[_Run]] = [[]]
    size = 0
    for run in runs:
        if len(groups[-1]) >= (_FAN_IN if size + run.widest <= memory else _LEAST_FAN_IN):
            groups.append([])
            size = 0
        groups[-1].append(run)
        size += run.widest
    return groups


def sorted_run(keyed: Sequence[Rows], settings: Settings) -> kernel.SortedRun:
    parts = min(settings.threads, _MOST_PARTS, 1 + sum(map(len, keyed)) // _LEAST_PART)
    run = kernel.SortedRun(keyed, parts)
    list(ordered_map(run.sort, range(parts), settings.threads, purpose="sort"))
    return run


def _sort(held: list[Rows], block: int, settings: Settings) -> Batches:
    """Empties `held`, so that the run's memory is free once it has been read."""
    run = sorted_run(held, settings)
    held.clear()
    return until_empty(run.take, block)


def _merge(spool: RowSpool, runs: list[_Run], block: int) -> Batches:
    merger = kernel.RunMerger()
    readers = [spool.read(run.offsets) for run in runs]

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
