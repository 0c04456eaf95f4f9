from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    by: Annotated[
        str | None,
        option("--by", metavar="F[,G]", help="The key's fields. Default: the whole record."),
    ] = None,
    reverse: Annotated[bool, option("--reverse", help="The largest first.")] = False,
) -> Dataset:
    """Sorts the records. Equal ones keep their order.

    Booleans come before numbers, then text (by its bytes), lists and objects. Missing
    values come last, with --reverse too.

    Example:
        dscli sort scores.jsonl --by score --reverse then head

    Memory: holds records up to --memory, then spills to --tmp.
    """
    return stage.dataset().sort(by, reverse=reverse)
