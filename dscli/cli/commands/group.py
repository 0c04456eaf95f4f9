from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.pad_options import Pad, PadTo, PadValue, Truncate, pad_arguments
from dscli.cli.parsing import option
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    by: Annotated[str, option("--by", metavar="F[,G]", help="The key's fields.")],
    window: Annotated[
        int | None,
        option("--window", metavar="N", help="Emit a group as soon as it has N records."),
    ] = None,
    drop_remainder: Annotated[
        bool, option("--drop-remainder", help="Drop windows that never fill.")
    ] = False,
    pad: Pad = False,
    pad_value: PadValue = None,
    pad_to: PadTo = None,
    truncate: Truncate = False,
) -> Dataset:
    """Records with equal keys become one: keys stay single, other fields become lists.

    What is left at the end comes in ascending order if the key is an integer, else
    first seen first. A missing key is a group of its own, null.

    Example:
        dscli group events.jsonl --by user --window 100

    Memory: holds open groups up to --memory, then spills to --tmp.
    """
    padding = pad_arguments(pad, pad_value, pad_to, truncate)
    return stage.dataset().group(by, window=window, drop_remainder=drop_remainder, **padding)
