from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    where: Annotated[
        list[str],
        option("--where", metavar="EXPR", help="The test to pass. If repeated, all of them."),
    ],
) -> Dataset:
    """Keep the records that pass a test, byte for byte.

    Expressions have Python's syntax and meaning: comparisons, and, or, not, in,
    arithmetic, is None, indexing, a.b, field("a/b"), len, min, max, sum, abs, any,
    all and isnan. A missing field is None.

    Example:
        dscli filter train.tfrecord --where 'label in (3, 5) and len(tokens) <= 512'

    Memory: streams, a few batches at a time.
    """
    return stage.dataset().filter(*where)
