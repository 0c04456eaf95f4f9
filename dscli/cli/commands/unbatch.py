from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    keep: Annotated[
        list[str] | None,
        option("--keep", metavar="F[,G]", help="Repeat this list whole instead of splitting it."),
    ] = None,
    unpad: Annotated[
        bool, option("--unpad", help="Cut each F to F_length, even if no padding is known of.")
    ] = False,
) -> Dataset:
    """Split every list on its first axis, and repeat single values.

    Padding comes off where a sidecar or an earlier stage tells of it.

    Example:
        dscli unbatch batches.tfrecord --keep vocabulary

    Memory: streams, a few batches at a time.
    """
    return stage.dataset().unbatch(keep=",".join(keep) if keep else None, unpad=unpad)
