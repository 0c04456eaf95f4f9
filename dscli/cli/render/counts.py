"""What `count` prints. Each function returns the figure that --expect is held to."""

import json
import math
from typing import TYPE_CHECKING, NamedTuple

from dscli.cli.terminal import TerminalReporter, print_line
from dscli.runtime.errors import ExpectationError
from dscli.runtime.text import printable
from dscli.writing.stdout import StandardOutput

if TYPE_CHECKING:
    from dscli.execution.workers import WorkerCounts
    from dscli.reports.count import Count
    from dscli.reports.sum import Number, Sums
    from dscli.reports.tally import Tallies

Files = list[tuple[str, int]]


class Steps(NamedTuple):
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


def _files(files: Files) -> list[dict[str, object]]:
    return [{"path": path, "records": records} for path, records in files]


def print_total(
    records: int | None, files: Files, steps: Steps, per_file: bool, as_json: bool
) -> float:
    if records is None:
        endless = {"records": "infinite", "steps": steps.batch and "infinite", "files": files}
        print_line(json.dumps(endless) if as_json else "infinite")
        return math.inf
    if as_json:
        print_line(json.dumps({**steps.to_json(records), "files": _files(files)}))
    elif per_file and files:
        print_line("\n".join(f"{steps.of(count)}\t{printable(path)}" for path, count in files))
    else:
        print_line(str(steps.of(records)))
    return steps.of(records)


def print_sums(count: "Count", sums: "Sums", per_file: bool, as_json: bool) -> "Number":
    if as_json:
        print_line(f"{{{_members(count, sums)}}}")
    elif per_file and count.files:
        pairs = zip(sums.files, count.files, strict=True)
        print_line("\n".join(f"{text}\t{printable(path)}" for text, (path, _) in pairs))
    else:
        print_line(sums.total)
    return sums.number


def _members(count: "Count", sums: "Sums") -> str:
    """Of the JSON object. A sum is JSON already."""
    pairs = zip(_files(count.files), sums.files, strict=True)
    files = ", ".join(f'{json.dumps(file)[:-1]}, "sum": {text}}}' for file, text in pairs)
    return f'"records": {count.records}, "steps": null, "sum": {sums.total}, "files": [{files}]'


def print_workers(counted: "WorkerCounts", steps: Steps, as_json: bool) -> int:
    shares, files, slices = counted
    workers = len(shares)
    own = steps._replace(batch=steps.batch and steps.batch // workers)
    counts = list(map(own.of, shares))
    if as_json:
        each = [{"worker": worker, **own.to_json(share)} for worker, share in enumerate(shares)]
        print_line(
            json.dumps({**steps.to_json(sum(shares)), "files": _files(files), "workers": each})
        )
    else:
        print_line("\n".join(f"{count}\tworker {worker}" for worker, count in enumerate(counts)))
    advice = f"write the data with a multiple of {workers} as --shards"
    if slices is None:
        advice = "even out what they read with take, or drop a last step with --drop-remainder"
    if not all(counts):
        idle = counts.index(0)
        if slices is not None and idle >= slices:
            why = f"there are fewer files ({slices}) than workers; {advice}"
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


def print_groups(
    tallies: "Tallies", steps: Steps, as_json: bool, reporter: TerminalReporter
) -> "Number":
    output = StandardOutput()
    opening = b'{"groups": ['
    for text in tallies.text(steps.batch, steps.drop_remainder, as_json):
        reporter.stop_drawing()
        if as_json:
            output.write(opening + text[:-1])
            opening = b","
        else:
            output.write(text)
    count, sums = tallies.totals()
    records = count.records or 0
    if as_json:
        plain = {**steps.to_json(records), "files": _files(count.files)}
        rest = _members(count, sums) if sums else json.dumps(plain)[1:-1]
        print_line(f"{'' if opening == b',' else opening.decode()}], {rest}}}")
    return sums.number if sums else steps.of(records)
