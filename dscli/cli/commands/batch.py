from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    size: Annotated[int, option("--size", metavar="N", help="Records in each batch.")],
    drop_remainder: Annotated[
        bool, option("--drop-remainder", help="Drop a last, short batch.")
    ] = False,
) -> Dataset:
    """Every N records become one, each field gaining a leading axis.

    Example:
        dscli batch train.tfrecord --size 32 --drop-remainder

    Memory: streams, a few batches at a time.
    """
    return stage.dataset().batch(size, drop_remainder=drop_remainder)
