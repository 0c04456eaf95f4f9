from collections.abc import Sequence
from typing import Annotated

from dscli.cli.commands.mix import parse_weights
from dscli.cli.stage import Stage
from dscli.operations.base import SEED
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names, parse_worker

_Changes = tuple[tuple[int, tuple[float, ...]], ...]


def _changes(flag: str, texts: Sequence[str]) -> _Changes:
    changes = {}
    for text in texts:
        step, equals, weights = text.partition("=")
        if not (equals and step.isdecimal()):
            raise UsageError(f"{flag} is a step and its weights, as in 5000=0.5,0.5, not '{text}'")
        if int(step) in changes:
            raise UsageError(f"{flag} names step {step} twice")
        changes[int(step)] = parse_weights(flag, weights)
    return tuple(changes.items())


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
    weights: Annotated[
        _Changes,
        option("--weights K=W,W", "A mix's, from step K on.", parse=_changes, repeats=True),
    ] = (),
    group_by_length: Annotated[
        tuple[str, ...], option("--group-by-length F[,G]", "The Loader's.", parse=parse_names)
    ] = (),
    cache: Annotated[
        str | None, option("--cache DIR", "For the index. Default: dscli under XDG_CACHE_HOME.")
    ] = None,
) -> Plan:
    """Gives the records of one step of a Loader, to explain a loss spike.

    Give it the Loader's options, and put the dataset's other steps before it with then.

    Example:
        dscli replay train.tfrecord@64 --batch 256 --step 1200 --rank 3/8

    Memory: streams. It builds the Loader's index, unless that is in the cache.
    """
    from dscli.loading.replay import Replay
    from dscli.loading.scheduling import Order

    order = Order(batch, seed, shuffle, remainder, weights, group_by_length)
    return Plan(Replay(stage.plan(), order, step, rank, cache))
