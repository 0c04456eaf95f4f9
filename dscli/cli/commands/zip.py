from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    shortest: Annotated[bool, option("--shortest", help="Stop with the shortest input.")] = False,
    stack: Annotated[
        int | None,
        option("--stack", metavar="AXIS", help="Stack the values on a new axis, 0 or -1."),
    ] = None,
) -> Dataset:
    """Record i of each input becomes one record.

    Fields merge. A bare input takes its NAME, else its file's stem. Unequal lengths
    are exit 1. --worker and the options on fields apply after pairing.

    Example:
        dscli zip image=images.npy label=labels.npy -o train.tfrecord

    Memory: streams.
    """
    return stage.request.zipped(stage.before, shortest=shortest, stack=stack)
