from typing import Annotated

from dscli.cli.stage import Stage
from dscli.operations.base import SEED
from dscli.operations.mix import Mix
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option


def parse_weights(flag: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise UsageError(f"{flag} is a list of numbers, as in 0.7,0.3, not '{text}'") from None


def run(
    stage: Stage,
    weights: Annotated[
        tuple[float, ...] | None,
        option(
            "--weights W,W", "Their shares. Default: alike while they last.", parse=parse_weights
        ),
    ] = None,
    seed: Annotated[int, SEED] = 0,
    stop_on_empty: Annotated[
        bool, option("--stop-on-empty", "Stop when an input runs dry.")
    ] = False,
    count: Annotated[
        int | None, option("--count, -n N", "Draw N records, repeating inputs as needed.")
    ] = None,
    weigh_by: Annotated[
        str | None,
        option("--weigh-by F", "The weights and --count go by the items of this list."),
    ] = None,
) -> Plan:
    """Draws from the inputs at random until all are spent.

    The weights are shares of records, drawn in the order of tf.data's sample_from_datasets.
    With --weigh-by they are shares of tokens, and hold to within a record of each input. An
    input that is too small for its share of --weights is exit 1, unless --count repeats it or
    --stop-on-empty stops there.

    Example:
        dscli mix 'web/*.jsonl' 'books/*.jsonl' --weights 0.7,0.3 --count 100000
        dscli mix web.parquet code.parquet --weights 3,1 --weigh-by tokens --count 2000000

    Memory: streams. With --count, it caches inputs of up to 250 MiB each.
    """
    mix = Mix(weights, seed, stop_on_empty, count, stage.read.options.union, weigh_by)
    return Plan(mix, tuple(stage.plans()))
