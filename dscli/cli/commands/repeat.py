from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    times: Annotated[
        int | None, option("--times", metavar="N", help="How many epochs. Default: for ever.")
    ] = None,
) -> Dataset:
    """Runs the stream so far again, as further epochs.

    A shuffle before it gives each epoch a new order, unless
    --no-shuffle-reshuffle-each-iteration is given.

    Example:
        dscli shuffle train.tfrecord then repeat --times 3

    Memory: streams, and caches inputs of up to 250 MiB. A pipe is copied to --tmp.
    """
    return stage.dataset().repeat(times)
