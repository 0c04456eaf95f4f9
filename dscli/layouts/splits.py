"""What --split and --even-split choose from a folder that has splits."""

from collections.abc import Mapping, Sequence

from dscli.layouts.tfds.split_spec import Span, parse_split
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions


def chosen_spans(
    shard_lengths: Mapping[str, Sequence[int]], folder: str, options: ReadOptions
) -> list[Span]:
    if options.split is None and len(shard_lengths) > 1 and not options.every_split:
        cause = f"choose among its splits with --split: {', '.join(shard_lengths)}, or all"
        raise UsageError(cause, file=folder)
    try:
        spans = parse_split("all" if options.split is None else options.split, shard_lengths)
    except UsageError as error:
        error.file = folder
        raise
    if not options.even_split:
        return spans
    return [
        span.even_split(*options.even_split, options.even_split_drop_remainder) for span in spans
    ]
