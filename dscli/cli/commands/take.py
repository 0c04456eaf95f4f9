from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage

Skip = Annotated[int, option("--skip", metavar="K", help="Leave out the first K records.")]
Step = Annotated[int, option("--step", metavar="S", help="Keep one record in every S.")]


def run(
    stage: Stage,
    count: Annotated[
        int | None, option("--count", "-n", metavar="N", help="Stop after N. Default: all.")
    ] = None,
    skip: Skip = 0,
    step: Step = 1,
) -> Dataset:
    """Skips records, steps through the rest, and then stops reading.

    Example:
        dscli take train.tfrecord --skip 1000 --step 10 -n 50

    Memory: streams.
    """
    return stage.dataset().take(count, skip=skip, step=step)


def run_head(
    stage: Stage,
    count: Annotated[
        int, option("--count", "-n", metavar="N", help="Stop after N. Default: 10.")
    ] = 10,
    skip: Skip = 0,
    step: Step = 1,
) -> Dataset:
    """The first 10 records: take, with a default count.

    Example:
        dscli head train.tfrecord -n 3

    Memory: streams.
    """
    return run(stage, count, skip, step)
