import json
import math
import re
from typing import Annotated, NamedTuple

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage
from dscli.cli.terminal import escaped, print_line
from dscli.runtime.errors import ExpectationError, UsageError, require_positive


class _Steps(NamedTuple):
    batch: int | None
    drop_remainder: bool

    def of(self, records: int) -> int:
        size = self.batch or 1
        return records // size if self.drop_remainder else -(-records // size)

    def to_json(self, records: int) -> dict[str, int | None]:
        return {"records": records, "steps": self.of(records) if self.batch else None}

    @property
    def unit(self) -> str:
        return "steps" if self.batch else "records"


def run(
    stage: Stage,
    expect: Annotated[
        str | None,
        option(
            "--expect",
            metavar="N|MIN..MAX",
            help="Exit 1 unless the total, or each worker's count, is this.",
        ),
    ] = None,
    batch: Annotated[
        int | None, option("--batch", metavar="B", help="Print steps of B records, rounded up.")
    ] = None,
    drop_remainder: Annotated[bool, option("--drop-remainder", help="Round steps down.")] = False,
    per_file: Annotated[
        bool, option("--per-file", help="Print a count and a name for each file.")
    ] = False,
    by: Annotated[
        str | None,
        option(
            "--by",
            metavar="F[,G]",
            help="Print a count for each value of these fields, in their order.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        option(
            "--workers",
            metavar="W",
            help="Print a count for each of W workers, B being the global batch. "
            "Exit 1 if one is idle or they differ.",
        ),
    ] = None,
    fast: Annotated[
        bool, option("--fast", help="Trust the counts that sidecars, headers and TFDS declare.")
    ] = False,
    as_json: Annotated[
        bool, option("--json", help="Print records, steps and files as JSON.")
    ] = False,
) -> None:
    """Print the number of records, verifying every checksum.

    Each worker's count is what this command line gives with --worker I/W on the stage
    that reads the inputs. After then, a record counts for the file that it came from.

    Example:
        dscli count shards/ --batch 32 --drop-remainder --expect 31

    Memory: streams. --by holds up to --memory of distinct values, then spills to --tmp.
    """
    require_positive("--batch", batch)
    require_positive("--workers", workers)
    if drop_remainder and not batch:
        raise UsageError("--drop-remainder needs --batch")
    if per_file + (by is not None) + (workers is not None) > 1:
        raise UsageError("give only one of --per-file, --by and --workers")
    if fast and by is not None:
        raise UsageError("--by must read every record, so it cannot be --fast")
    if batch and workers and batch % workers:
        raise UsageError(f"a global batch of {batch} does not divide among {workers} workers")
    least, most = _bounds(expect)
    dataset, steps = stage.with_every_split().dataset(), _Steps(batch, drop_remainder)
    if workers:
        total: float = _print_workers(stage, dataset, steps, workers, fast, as_json)
    elif by is not None:
        total = _print_groups(stage, dataset, steps, by, as_json)
    else:
        total = _print_total(stage, dataset, steps, per_file, fast, as_json)
    if not least <= total <= most:
        shown = "infinite" if total == math.inf else total
        each = " for each worker" if workers else ""
        raise ExpectationError(f"expected {expect} {steps.unit}{each}, but counted {shown}")


def _files(files: list[tuple[str, int]]) -> list[dict[str, object]]:
    return [{"path": path, "records": records} for path, records in files]


def _print_total(
    stage: Stage, dataset: Dataset, steps: _Steps, per_file: bool, fast: bool, as_json: bool
) -> float:
    if fast and not (per_file or as_json or dataset._stream.endless):
        records: int | None = dataset.count(fast=True)
        files: list[tuple[str, int]] = []
    else:
        records, files, _ = dataset.count_files(fast=fast)
    if records is None and _repeats_nothing(stage):
        records = 0
    stage.reporter.stop_drawing()
    if records is None:
        endless: dict[str, object] = {
            "records": "infinite",
            "steps": "infinite" if steps.batch else None,
            "files": [],
        }
        print_line(json.dumps(endless) if as_json else "infinite")
        return math.inf
    if as_json:
        print_line(json.dumps({**steps.to_json(records), "files": _files(files)}))
    elif per_file and files:
        print_line("\n".join(f"{steps.of(count)}\t{escaped(path)}" for path, count in files))
    else:
        print_line(str(steps.of(records)))
    return steps.of(records)


def _repeats_nothing(stage: Stage) -> bool:
    """An empty stream ends even when it is repeated for ever, which only reading can show."""
    stages = [*stage.earlier, stage]
    for position, later in enumerate(stages):
        if later.before and later.before._stream.endless:
            adds_records = any(each.request.inputs for each in stages[position:])
            follows_repeat = stages[position - 1].command == "repeat"
            return follows_repeat and not adds_records and not any(later.before._stream.head(1))
    return False


def _print_workers(
    stage: Stage, dataset: Dataset, steps: _Steps, workers: int, fast: bool, as_json: bool
) -> int:
    from dscli.cli.workers import count_shares

    shares, files, pieces = count_shares(stage.with_every_split(), dataset, workers, fast)
    own = steps._replace(batch=steps.batch and steps.batch // workers)
    counts = list(map(own.of, shares))
    stage.reporter.stop_drawing()
    if as_json:
        each = [{"worker": worker, **own.to_json(share)} for worker, share in enumerate(shares)]
        print_line(
            json.dumps({**steps.to_json(sum(shares)), "files": _files(files), "workers": each})
        )
    else:
        print_line("\n".join(f"{count}\tworker {worker}" for worker, count in enumerate(counts)))
    advice = f"write the data with a multiple of {workers} as --shards"
    if pieces is None:
        advice = "even out what they read with take, or drop a last step with --drop-remainder"
    if not all(counts):
        idle = counts.index(0)
        if pieces is not None and idle >= pieces:
            why = f"there are fewer files ({pieces}) than workers; {advice}"
        else:
            why = f"it has {shares[idle]} records"
        raise ExpectationError(
            f"{counts.count(0)} of {workers} workers would be idle, such as worker {idle}: {why}"
        )
    if (least := min(counts)) != (most := max(counts)):
        raise ExpectationError(
            f"the workers' {steps.unit} differ: worker {counts.index(least)} has {least}, "
            f"and worker {counts.index(most)} has {most}; {advice}"
        )
    return least


def _print_groups(stage: Stage, dataset: Dataset, steps: _Steps, by: str, as_json: bool) -> int:
    from dscli.writing.stdout import StandardOutput

    tallies, output = dataset._tallies(by), StandardOutput()
    opening = b'{"groups": ['
    for text in tallies.text(steps.batch, steps.drop_remainder, as_json):
        stage.reporter.stop_drawing()
        if as_json:
            output.write(opening + text[:-1])
            opening = b","
        else:
            output.write(text)
    records, files, _ = tallies.count()
    if as_json:
        rest = json.dumps({**steps.to_json(records or 0), "files": _files(files)})
        print_line(f"{'' if opening == b',' else opening.decode()}], {rest[1:]}")
    return steps.of(records or 0)


def _bounds(expect: str | None) -> tuple[float, float]:
    if expect is None:
        return 0, math.inf
    if re.fullmatch(r"[0-9]+", expect):
        return int(expect), int(expect)
    match = re.fullmatch(r"([0-9]*)\.\.([0-9]*)", expect)
    if not match or expect == ".." or int(match[1] or 0) > float(match[2] or "inf"):
        raise UsageError(f"--expect is N, MIN..MAX, MIN.. or ..MAX, not '{expect}'")
    return int(match[1] or 0), int(match[2]) if match[2] else math.inf
