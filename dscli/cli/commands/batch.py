from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.pad_options import Pad, PadTo, PadValue, Truncate, pad_arguments
from dscli.cli.parsing import option
from dscli.cli.stage import Stage
from dscli.runtime.errors import UsageError


def run(
    stage: Stage,
    size: Annotated[
        str,
        option("--size", metavar="N", help="Records in each batch; or one N per bucket: 4,2,1."),
    ],
    drop_remainder: Annotated[
        bool, option("--drop-remainder", help="Drop a last, short batch.")
    ] = False,
    bucket_by: Annotated[
        str | None,
        option("--bucket-by", metavar="F", help="Batch records whose F has a similar length."),
    ] = None,
    boundaries: Annotated[
        str | None,
        option("--boundaries", metavar="8,32", help="The lengths at which a new bucket starts."),
    ] = None,
    pad: Pad = False,
    pad_value: PadValue = None,
    pad_to: PadTo = None,
    truncate: Truncate = False,
) -> Dataset:
    """Every N records become one, each field gaining a leading axis.

    Lists of unequal length stay ragged unless they are padded.

    Example:
        dscli batch train.tfrecord --size 32 --pad --drop-remainder

    Memory: streams, a few batches at a time.
    """
    sizes = _integers("--size", size)
    starts = [] if boundaries is None else _integers("--boundaries", boundaries)
    padding = pad_arguments(pad, pad_value, pad_to, truncate)
    return stage.dataset().batch(
        sizes, drop_remainder=drop_remainder, bucket_by=bucket_by, boundaries=starts, **padding
    )


def _integers(name: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise UsageError(f"{name} takes whole numbers, not '{text}'") from None
