import json
import math
import re
from typing import Annotated

from dscli.cli.parsing import option
from dscli.cli.stage import Stage
from dscli.cli.terminal import escaped, print_line
from dscli.core.errors import ExpectationError, UsageError, require_positive


def run(
    stage: Stage,
    expect: Annotated[
        str | None,
        option("--expect", metavar="N|MIN..MAX", help="Exit 1 unless this is what is printed."),
    ] = None,
    batch: Annotated[
        int | None, option("--batch", metavar="B", help="Print steps of B records, rounded up.")
    ] = None,
    drop_remainder: Annotated[bool, option("--drop-remainder", help="Round steps down.")] = False,
    per_file: Annotated[
        bool, option("--per-file", help="Print a count and a name for each file.")
    ] = False,
    as_json: Annotated[
        bool, option("--json", help="Print records, steps and files as JSON.")
    ] = False,
) -> None:
    """Print the number of records, verifying every checksum.

    Example:
        dscli count shards/ --batch 32 --drop-remainder --expect 31

    Memory: streams.
    """
    require_positive("--batch", batch)
    if drop_remainder and not batch:
        raise UsageError("--drop-remainder needs --batch")
    least, most = _bounds(expect)
    counted = stage.with_every_split().dataset().count_files()
    stage.reporter.stop_drawing()

    def steps(records: int) -> int:
        return (
            records if not batch else records // batch if drop_remainder else -(-records // batch)
        )

    total = math.inf if counted.records is None else steps(counted.records)
    shown = "infinite" if counted.records is None else total
    if as_json:
        files = [{"path": path, "records": records} for path, records in counted.files]
        records = "infinite" if counted.records is None else counted.records
        print_line(
            json.dumps({"records": records, "steps": shown if batch else None, "files": files})
        )
    elif per_file and counted.files:
        print_line(
            "\n".join(f"{steps(records)}\t{escaped(path)}" for path, records in counted.files)
        )
    else:
        print_line(str(shown))
    if not least <= total <= most:
        raise ExpectationError(
            f"expected {expect} {'steps' if batch else 'records'}, but counted {shown}"
        )


def _bounds(expect: str | None) -> tuple[float, float]:
    if expect is None:
        return 0, math.inf
    if re.fullmatch(r"[0-9]+", expect):
        return int(expect), int(expect)
    match = re.fullmatch(r"([0-9]*)\.\.([0-9]*)", expect)
    if not match or expect == ".." or int(match[1] or 0) > float(match[2] or "inf"):
        raise UsageError(f"--expect is N, MIN..MAX, MIN.. or ..MAX, not '{expect}'")
    return int(match[1] or 0), int(match[2]) if match[2] else math.inf
