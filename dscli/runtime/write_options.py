"""The options of a write."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from dscli.runtime.errors import UsageError, require_positive
from dscli.runtime.options import option, parse_names, parse_size

_option = partial(option, panel="Output (on the last stage)")


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    output: Annotated[
        str | None,
        _option(
            "--output, -o PATH",
            "The name tells the format and compression. Default: JSONL on stdout.",
        ),
    ] = None
    to: Annotated[
        str | None,
        _option(
            "--to FORMAT",
            "tfrecord[:sequence|:raw], npy, npz, jsonl, arrow, parquet, csv, tsv, text, "
            "webdataset, arrayrecord, megatron or raw[:DTYPE]. "
            "On stdout, arrow is the lossless pipe.",
        ),
    ] = None
    compress: Annotated[
        str | None, _option("--compress CODEC", "gzip, zlib, zstd, xz, bzip2 or none.")
    ] = None
    shards: Annotated[
        int | None, _option("--shards N", "Write N files of consecutive records.")
    ] = None
    shard_size: Annotated[
        int | None,
        _option(
            "--shard-size SIZE",
            "Write files of at most this size, before compression.",
            parse=parse_size,
        ),
    ] = None
    shard_records: Annotated[
        int | None, _option("--shard-records N", "Write files of at most N records.")
    ] = None
    tfds: Annotated[str | None, _option("--tfds NAME", "Make -o a folder that TFDS loads.")] = None
    as_split: Annotated[
        str | None, _option("--as-split NAME", "The split that --tfds writes. Default: train.")
    ] = None
    supervised: Annotated[
        tuple[str, ...],
        _option(
            "--supervised X,Y", "The input and target for TFDS's as_supervised.", parse=parse_names
        ),
    ] = ()
    float32: Annotated[bool, _option("--float32", "Round every float64 to float32.")] = False
    force: Annotated[bool, _option("--force", "Replace an existing output.")] = False
    append: Annotated[
        bool,
        _option("--append", "Add to an existing file, shard set or split, in its stored types."),
    ] = False
    checkpoint: Annotated[
        str | None,
        _option("--checkpoint DIR", "Keep finished work there. A later run does only the rest."),
    ] = None
    run_report: Annotated[
        str | None, _option("--run-report FILE", "Write each step's counts there, as JSON.")
    ] = None
    dropped: Annotated[
        str | None, _option("--dropped DIR", "Write the records that each step left out there.")
    ] = None
    format_options: Mapping[str, Any] = field(default_factory=dict)
    """The formats' own options that were given, by name."""

    def __post_init__(self) -> None:
        require_positive("--shards", self.shards)
        require_positive("--shard-size", self.shard_size)
        require_positive("--shard-records", self.shard_records)
        if self.compress not in (None, "gzip", "zlib", "zstd", "xz", "bzip2", "none"):
            raise UsageError(
                f"--compress is gzip, zlib, zstd, xz, bzip2 or none, not '{self.compress}'"
            )
        if self.shards and (self.shard_size or self.shard_records):
            raise UsageError("--shards cannot be combined with --shard-size or --shard-records")
        if self.output == "":
            raise UsageError("-o is empty")
        if "" in (self.checkpoint, self.run_report, self.dropped):
            raise UsageError("--checkpoint, --run-report and --dropped each need a name")
        if self.to_stdout and (self.is_sharded or self.tfds is not None or self.force):
            raise UsageError("--shards, --shard-size, --shard-records, --tfds and --force need -o")
        if self.append and self.to_stdout:
            raise UsageError("--append needs -o")
        if self.append and self.force:
            raise UsageError("--append keeps an output and --force replaces it; choose one")
        if self.as_split is not None and self.tfds is None:
            raise UsageError("--as-split needs --tfds")
        if self.supervised and self.tfds is None:
            raise UsageError("--supervised needs --tfds")
        if len(self.supervised) not in (0, 2):
            raise UsageError("--supervised names two fields, as in image,label")

    @property
    def to_stdout(self) -> bool:
        return self.output in (None, "-")

    @property
    def needs_accounts(self) -> bool:
        return bool(self.checkpoint or self.run_report or self.dropped)

    @property
    def is_sharded(self) -> bool:
        return bool(self.shards or self.shard_size or self.shard_records)
