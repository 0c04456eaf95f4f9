from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    by: Annotated[
        str | None,
        option("--by", metavar="F[,G]", help="The fields to compare. Default: the whole record."),
    ] = None,
) -> Dataset:
    """Keeps the first of equal records, in their order.

    Records are compared by value, never by a hash alone: 1 equals 1.0, and the order
    of keys is free. Records that lack a --by field are equal in it.

    Example:
        dscli dedup pages.jsonl --by text -o unique.jsonl

    Memory: streams while the distinct keys fit in --memory, then spills to --tmp.
    """
    return stage.dataset().dedup(by)
