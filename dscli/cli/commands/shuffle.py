from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option, parse_seed
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    seed: Annotated[
        str | None, option("--seed", metavar="N", help="An integer, or random. Default: 0.")
    ] = None,
    buffer: Annotated[
        int | None,
        option(
            "--buffer", metavar="K", help="Shuffle as tf.data does, with a buffer of K records."
        ),
    ] = None,
) -> Dataset:
    """Puts the records in a uniformly random order.

    The order depends only on the seed, the epoch and the number of records, so two
    files of equal length stay aligned.

    Example:
        dscli shuffle all.tfrecord --seed 1 --shards 8 -o shuffled.tfrecord

    Memory: holds records up to --memory, then spills to --tmp. With --buffer, K records.
    """
    return stage.dataset().shuffle(seed=parse_seed("--seed", seed, stage.reporter), buffer=buffer)
