from typing import Annotated

from dscli.cli.stage import Stage
from dscli.plan.plan import Plan
from dscli.plan.reads import zipped
from dscli.runtime.options import option


def run(
    stage: Stage,
    shortest: Annotated[bool, option("--shortest", "Stop with the shortest input.")] = False,
    stack: Annotated[
        int | None, option("--stack AXIS", "Stack the values on a new axis, 0 or -1.")
    ] = None,
) -> Plan:
    """Makes one record of the records at each position of the inputs.

    Fields merge. A bare input takes its NAME, else its file's stem. Unequal lengths
    are exit 1. --worker and the options on fields apply after pairing.

    Example:
        dscli zip image=images.npy label=labels.npy -o train.tfrecord

    Memory: streams.
    """
    return zipped(stage.read, stage.before, shortest, stack)
