import json
from functools import partial
from typing import Annotated

from dscli.cli.stage import Stage
from dscli.cli.terminal import print_line
from dscli.nodes.stream import Node, Stream
from dscli.reports.overlap import overlap
from dscli.runtime.errors import ExpectationError, require_count
from dscli.runtime.options import option, parse_names
from dscli.runtime.text import printable


def run(
    stage: Stage,
    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]",
            "Compare only these fields; LEFT=RIGHT where names differ.",
            parse=parse_names,
        ),
    ] = (),
    ngrams: Annotated[
        int | None,
        option(
            "--ngrams N",
            "Find the second input's texts that share N words in a row with the first's.",
        ),
    ] = None,
    limit: Annotated[int, option("--limit N", "Show this many shared records. Default: 10.")] = 10,
    as_json: Annotated[
        bool, option("--json", "Print the report as JSON; shared counts distinct records.")
    ] = False,
) -> None:
    """Finds records that two inputs share, such as leaked test data.

    Records are compared by value, as in diff. If any are shared, it prints the
    first ones and exits 1.

    Here null is absent, so that a sparse record is found in a table too. With --ngrams the second
    input is held in memory; past --memory, the time grows with the product of the two sizes.

    Example:
        dscli overlap train.tfrecord@8 test.jsonl --by text

    Memory: holds up to --memory, then spills to --tmp.
    """
    require_count("--limit", limit)
    left, right = map(stage.executor, stage.two_plans())
    found = left.report("overlap", partial(overlap, by=by, limit=limit, ngrams=ngrams), right)
    stage.reporter.stop_drawing()
    if as_json:
        print_line(json.dumps(found.to_json()))
    elif not found.shared:
        print_line(printable(found.summary()))
    else:
        for line in found.lines():
            print_line(line)
    if found.shared:
        raise ExpectationError(found.summary())


def report(
    *sides: Stream, by: tuple[str, ...] = (), ngrams: int | None = None, **others: object
) -> Node:
    return overlap(sides[0], sides[1], by, 0, ngrams)
