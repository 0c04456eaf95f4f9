"""The order in which file slices are read, and which of them a worker gets."""

import os
from collections.abc import Iterator, Sequence
from itertools import count

from dscli.batch.seeds import shuffle_seeds, shuffled
from dscli.layouts.slices import FileSlice, natural_key
from dscli.nodes.stream import guard_order
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.settings import Settings


def sort_slices(slices: list[FileSlice], config: ReadConfig) -> list[FileSlice]:
    how = config.experimental_interleave_sort_fn
    if how is None:
        return slices
    if how == "reverse":
        return slices[::-1]
    if how == "name":
        return sorted(slices, key=lambda each: natural_key(each.filename))
    if how == "size":
        return sorted(slices, key=lambda each: each.file.entry.size or 0)
    if isinstance(how, str):
        raise UsageError(
            f"--interleave-sort is name, size, reverse or MODULE:FUNCTION, not '{how}'"
        )
    result = how(list(slices))
    if not isinstance(result, Sequence) or not all(isinstance(each, FileSlice) for each in result):
        raise UsageError(
            "the --interleave-sort function must return a list of the pieces it was given"
        )
    return list(result)


def check_order(config: ReadConfig, ordered: bool, paired: bool, settings: Settings) -> bool:
    """The ordering guard. Returns whether the read keeps the stored order."""
    cycle = config.cycle_length(ordered and not paired)
    sorts = config.experimental_interleave_sort_fn is not None
    violations = {
        "--shuffle-files": config.shuffle_files,
        f"--cycle-length {cycle}" if config.interleave_cycle_length else "--order tfds": cycle != 1,
        "--no-deterministic": not config.deterministic,
        "--interleave-sort": paired and sorts,
    }
    found = " and ".join(name for name, violated in violations.items() if violated)
    if found and (ordered or paired):
        reason = "zip pairs each input's records by position" if paired else "the data is ordered"
        guard_order(found, reason, config.enable_ordering_guard, settings)
    return not found and not sorts


def slices_of_worker(slices: list[FileSlice], context: tuple[int, int] | None) -> list[FileSlice]:
    worker, workers = context or (0, 1)
    if context and len(slices) < workers:
        raise UsageError(
            f"{workers} workers need at least as many files, but there are {len(slices)}; "
            f"write more with --shards {workers}, or use take --skip I --step {workers}"
        )
    return slices[worker::workers]


def reading_order(total: int, config: ReadConfig, epoch: int) -> Iterator[int]:
    """The positions of the slices, in the order in which one epoch opens them."""
    for number in count(epoch) if config.repeat_filenames and total else [epoch]:
        if config.shuffle_files:
            seeds = shuffle_seeds(
                config.shuffle_seed or 0, number, config.shuffle_reshuffle_each_iteration
            )
            yield from shuffled(range(total), seeds)
        else:
            yield from range(total)


def id_prefixes(paths: Sequence[str]) -> dict[str, str]:
    """For `tfds_id`: each base name, after the path from the deepest folder that differs."""
    parts = {path: os.path.normpath(path).split("/") for path in paths}
    depth = 1
    for back in range(2, max(map(len, parts.values()), default=0) + 1):
        if len({tuple(each[-back : 1 - back]) for each in parts.values()}) > 1:
            depth = back
            if len({tuple(each[-back:-1]) for each in parts.values()}) == len(
                {tuple(each[:-1]) for each in parts.values()}
            ):
                break
    return {path: "/".join(each[-depth:]) + "__" for path, each in parts.items()}
