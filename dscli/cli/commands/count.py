import math
import re
from functools import partial
from typing import Annotated

from dscli.cli.render.counts import (
    Files,
    Steps,
    print_groups,
    print_sums,
    print_total,
    print_workers,
)
from dscli.cli.stage import Stage
from dscli.execution.executor import Executor
from dscli.nodes.stream import Node, Stream
from dscli.reports.count import counting
from dscli.reports.sum import summing
from dscli.reports.tally import tallying
from dscli.runtime.errors import ExpectationError, UsageError, require_positive
from dscli.runtime.options import option, parse_names


def run(
    stage: Stage,
    expect: Annotated[
        str | None,
        option("--expect N|MIN..MAX", "Exit 1 unless the total, or each worker's count, is this."),
    ] = None,
    batch: Annotated[
        int | None, option("--batch B", "Print steps of B records, rounded up.")
    ] = None,
    drop_remainder: Annotated[bool, option("--drop-remainder", "Round steps down.")] = False,
    per_file: Annotated[
        bool, option("--per-file", "Print a count and a name for each file.")
    ] = False,
    by: Annotated[
        tuple[str, ...] | None,
        option(
            "--by F[,G]",
            "Print a count for each value of these fields, in their order.",
            parse=parse_names,
        ),
    ] = None,
    summed: Annotated[
        str | None,
        option(
            "--sum EXPR",
            "Print the exact sum of this in place of each count; see dscli help expressions.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        option(
            "--workers W",
            "Print a count for each of W workers, B being the global batch. "
            "Exit 1 if one is idle or they differ.",
        ),
    ] = None,
    fast: Annotated[
        bool, option("--fast", "Trust the counts that sidecars, headers and TFDS declare.")
    ] = False,
    as_json: Annotated[bool, option("--json", "Print records, steps and files as JSON.")] = False,
) -> None:
    """Prints the number of records, and verifies what it reads.

    With --by, --sum or after then, columns that are not needed are neither read nor verified.
    Each worker's count is what this command line gives with --worker I/W on the stage
    that reads the inputs. After then, a record counts for the file that it came from.

    --by prints a missing value as null. A --sum of integers or decimals is exact, and one with
    floats is rounded once. True counts as 1, a missing value adds nothing, and a NaN makes the sum
    NaN.

    Example:
        dscli count shards/ --batch 32 --drop-remainder --expect 31
        dscli count corpus/ --by source --sum 'len(tokens)'

    Memory: streams. --by holds up to --memory of distinct values, then spills to --tmp.
    """
    require_positive("--batch", batch)
    require_positive("--workers", workers)
    if drop_remainder and not batch:
        raise UsageError("--drop-remainder needs --batch")
    if per_file + (by is not None) + (workers is not None) > 1:
        raise UsageError("give only one of --per-file, --by and --workers")
    if fast and (by is not None or summed is not None):
        flag = "--sum" if by is None else "--by"
        raise UsageError(f"{flag} must read every record, so it cannot be --fast")
    if summed is not None and (batch or workers):
        raise UsageError("--batch and --workers count records, so they take no --sum")
    if batch and workers and batch % workers:
        raise UsageError(f"a global batch of {batch} does not divide among {workers} workers")
    least, most = _bounds(expect)
    if stage.cluster is not None and fast:
        raise UsageError("count --fast reads no records, so it needs no --cluster")

    executor, steps = stage.with_every_split().single(), Steps(batch, drop_remainder)
    if by is not None:
        with executor.reporting("count --by", partial(tallying, paths=by, summed=summed)) as groups:
            total = print_groups(groups, steps, as_json, stage.reporter)
    elif summed is not None:
        count, sums = executor.report("count --sum", partial(summing, text=summed))
        stage.reporter.stop_drawing()
        total = print_sums(count, sums, per_file, as_json)
    elif workers:
        from dscli.execution.workers import count_workers

        counted = count_workers(executor, (*stage.earlier, stage.read), workers, fast)
        stage.reporter.stop_drawing()
        total = print_workers(counted, steps, as_json)
    else:
        records, files = _count_total(executor, fast, needs_files=per_file or as_json)
        stage.reporter.stop_drawing()
        total = print_total(records, files, steps, per_file, as_json)
    if expect is not None and not least <= total <= most:
        if summed is not None:
            raise ExpectationError(f"expected a sum of {expect}, but it is {total}")
        shown = "infinite" if total == math.inf else total
        each = " for each worker" if workers else ""
        raise ExpectationError(f"expected {expect} {steps.unit}{each}, but counted {shown}")


def _count_total(executor: Executor, fast: bool, needs_files: bool) -> tuple[int | None, Files]:
    stream = executor.stream
    if stream.endless:
        return 0 if stream.loop and not any(stream.loop.head(1)) else None, []
    if fast and stream.count is not None and not needs_files:
        return stream.count, []
    return executor.count(fast)[:2]


def _bounds(expect: str | None) -> tuple[float, float]:
    if expect is None:
        return 0, math.inf
    if re.fullmatch(r"[0-9]+", expect):
        return int(expect), int(expect)
    match = re.fullmatch(r"([0-9]*)\.\.([0-9]*)", expect)
    if not match or expect == ".." or int(match[1] or 0) > float(match[2] or "inf"):
        raise UsageError(f"--expect is N, MIN..MAX, MIN.. or ..MAX, not '{expect}'")
    return int(match[1] or 0), int(match[2]) if match[2] else math.inf


def report(
    stream: Stream, by: tuple[str, ...] | None = None, summed: str | None = None, **others: object
) -> Node:
    if by is not None:
        return tallying(stream, by, summed)
    return counting(stream) if summed is None else summing(stream, summed)
