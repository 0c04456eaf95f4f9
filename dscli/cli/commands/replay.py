from typing import Annotated

from dscli.cli.stage import Stage
from dscli.operations.base import SEED
from dscli.plan.plan import Plan
from dscli.runtime.options import option, parse_worker


def run(
    stage: Stage,
    batch: Annotated[int, option("--batch N", "The global batch size.")],
    step: Annotated[int, option("--step K", "From 0, counting on across epochs.")],
    seed: Annotated[int, SEED] = 0,
    rank: Annotated[
        tuple[int, int],
        option("--rank I/N", "Only the slice of rank I among N.", parse=parse_worker),
    ] = (0, 1),
    shuffle: Annotated[
        bool, option("--no-shuffle", "As with shuffle=False.", parse=lambda flag, on: not on)
    ] = True,
    remainder: Annotated[
        str, option("--remainder WHAT", "The Loader's: drop or pad. Default: drop.")
    ] = "drop",
    cache: Annotated[
        str | None, option("--cache DIR", "For the index. Default: dscli under XDG_CACHE_HOME.")
    ] = None,
) -> Plan:
    """The records that dscli.Loader gives at one step, to explain a spike in the loss.

    Example:
        dscli replay train.tfrecord@64 --batch 256 --step 1200 --rank 3/8

    Memory: streams. It builds the Loader's index, unless that is in the cache.
    """
    from dscli.loading.replay import Replay

    return Plan(Replay(stage.plan(), batch, step, seed, rank, shuffle, remainder, cache))
