from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option, parse_seed
from dscli.cli.stage import Stage
from dscli.runtime.errors import UsageError


def run(
    stage: Stage,
    weights: Annotated[
        str | None,
        option("--weights", metavar="W,W", help="One for each input. Default: all equal."),
    ] = None,
    seed: Annotated[
        str | None, option("--seed", metavar="N", help="An integer, or random. Default: 0.")
    ] = None,
    stop_on_empty: Annotated[
        bool, option("--stop-on-empty", help="Stop when an input runs dry.")
    ] = False,
    count: Annotated[
        int | None,
        option("--count", "-n", metavar="N", help="Draw N records, repeating inputs as needed."),
    ] = None,
) -> Dataset:
    """Draws from the inputs at random until all are spent.

    The order is that of tf.data's sample_from_datasets. It warns when the weights stop
    holding because an input ran dry.

    Example:
        dscli mix 'web/*.jsonl' 'books/*.jsonl' --weights 0.7,0.3 --count 100000

    Memory: streams. With --count, it caches inputs of up to 250 MiB each.
    """
    try:
        numbers = None if weights is None else list(map(float, weights.split(",")))
    except ValueError:
        raise UsageError(
            f"--weights is a list of numbers, as in 0.7,0.3, not '{weights}'"
        ) from None
    first, *others = stage.datasets()
    return first.mix(
        *others,
        weights=numbers,
        seed=parse_seed("--seed", seed, stage.reporter),
        stop_on_empty=stop_on_empty,
        count=count,
        union=stage.request.options.union,
    )
