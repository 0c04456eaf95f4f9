from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option, parse_seed
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    into: Annotated[
        str,
        option(
            "--into", metavar="NAME=SHARE,...", help="The parts, in proportion: train=90,val=10."
        ),
    ],
    seed: Annotated[
        str | None, option("--seed", metavar="N", help="An integer, or random. Default: 0.")
    ] = None,
    stratify: Annotated[
        str | None,
        option("--stratify", metavar="F[,G]", help="Divide each class in these proportions too."),
    ] = None,
    by: Annotated[
        str | None,
        option(
            "--by",
            metavar="F[,G]",
            help="Keep each key on one side, as the data grows too. Sizes are approximate.",
        ),
    ] = None,
    consecutive: Annotated[
        bool, option("--consecutive", help="The first records go to the first part, and so on.")
    ] = False,
) -> Dataset:
    """Deals the records at random into disjoint parts of exact size.

    Each part keeps its records' order. -o must hold {split}, or be a --tfds folder.

    Example:
        dscli split all.tfrecord --into train=90,val=10 --stratify label -o '{split}.tfrecord'

    Memory: streams, after a first pass to count; a pipe is copied to --tmp for that.
    Classes beyond --memory spill to --tmp.
    """
    return stage.dataset().split(
        into,
        seed=parse_seed("--seed", seed, stage.reporter),
        stratify=stratify,
        by=by,
        consecutive=consecutive,
    )
