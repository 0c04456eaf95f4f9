"""What each worker would count, if it ran the same command line with --worker I/W."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from dscli.api.dataset import Dataset
from dscli.cli.chain import build
from dscli.cli.stage import Stage
from dscli.reports.count import require_workers
from dscli.runtime.errors import UsageError


class Shares(NamedTuple):
    records: list[int]
    """For each worker."""
    files: list[tuple[str, int]]
    pieces: int | None
    """How many files there are to share out; None if pairs are shared instead."""


def count_shares(stage: Stage, dataset: Dataset, workers: int, fast: bool) -> Shares:
    """`stage` is count's own, and `dataset` is what it reads."""
    require_workers(workers)
    dataset._stream.require_finite("count --workers")
    stages = [*stage.earlier, stage]
    divided = _divided_stage(stages)
    if dataset._stream.runs is not None or stage.counts_by_file:
        counted = dataset.count_files(fast=fast)
        return Shares(counted.by_worker(workers), counted.files, len(counted.pieces))
    repeats = divided.request.options.repeat != 1 or stage.request.options.repeat != 1
    if divided.command == "zip" and divided is stages[-2] and not repeats:
        pairs, files, _ = dataset.count_files(fast=fast)
        return Shares([len(range(i, pairs or 0, workers)) for i in range(workers)], files, None)
    if dataset._stream.live and workers > 1:
        raise UsageError("--workers runs this chain for each worker, so it cannot read a pipe")

    if workers > 1 and any(each.arguments.get("seed") == "random" for each in stages):
        raise UsageError("--workers runs this chain for each worker, so give --seed a number")

    pieces = None if divided.command in ("zip", "mix") else len(list(divided.request.plan()))
    busy = min(workers, pieces or workers)
    shares, by_file = [0] * workers, Counter[str]({f.path: 0 for f in dataset._stream.files})
    for worker in range(busy):
        own = dataset if workers == 1 else _dataset_of(stages, divided, (worker, busy))
        counted = own.count_files(fast=fast)
        shares[worker] = counted.records or 0
        for path, records in counted.files:
            by_file[path] += records
    return Shares(shares, list(by_file.items()), pieces)


def _divided_stage(stages: list[Stage]) -> Stage:
    """The one stage on which a worker would say --worker."""
    if any(stage.request.config.input_context for stage in stages):
        raise UsageError("--workers counts for every worker, so leave out --worker")
    *others, last = (stage for stage in stages if stage.request.inputs)
    if others and last.command != "zip":
        raise UsageError(
            "--workers cannot tell how inputs on several stages are shared out; "
            "name them on one stage, or count each worker with --worker I/W"
        )
    return last


def _dataset_of(stages: list[Stage], divided: Stage, context: tuple[int, int]) -> Dataset:
    config = replace(divided.request.config, input_context=context)
    own = replace(divided, request=replace(divided.request, config=config))
    *earlier, last = (own if stage is divided else stage for stage in stages)
    return replace(last, before=build(earlier)).dataset()
