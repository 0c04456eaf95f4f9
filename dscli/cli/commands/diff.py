from functools import partial
from typing import Annotated

from dscli.cli.stage import Stage
from dscli.cli.terminal import print_line
from dscli.nodes.stream import Node, Stream
from dscli.reports.diff import diff
from dscli.runtime.errors import ExpectationError, require_count
from dscli.runtime.options import option


def run(
    stage: Stage,
    unordered: Annotated[
        bool, option("--unordered", "Ignore the order of records, but not their repeats.")
    ] = False,
    limit: Annotated[int, option("--limit N", "Show this many differences. Default: 10.")] = 10,
) -> None:
    """Compares two inputs by value, across formats.

    Key order is free, 1 equals 1.0, and a float32 is compared at its own width.
    If the inputs differ, it prints the first differences and exits 1.

    NaN equals NaN, and a class its name, but true is not 1, and null is not absent. In an Example
    without a schema, a list of one item equals that item.

    Example:
        dscli diff train.jsonl train.tfrecord@4

    Memory: streams. --unordered holds up to --memory, then spills to --tmp.
    """
    require_count("--limit", limit)
    left, right = map(stage.executor, stage.two_plans())
    found = left.report("diff", partial(diff, unordered=unordered, limit=limit), right)
    stage.reporter.stop_drawing()
    if found.differences:
        print_line("\n".join(found.lines()))
    if not found.equal:
        raise ExpectationError(found.summary())


def report(left: Stream, right: Stream, unordered: bool = False, **others: object) -> Node:
    return diff(left, right, unordered=unordered, limit=0)
