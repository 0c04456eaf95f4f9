"""The options of a write."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dscli.runtime.errors import UsageError, require_positive


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    output: str | None = None
    """None is stdout."""
    to: str | None = None
    compress: str | None = None
    shards: int | None = None
    shard_size: int | None = None
    shard_records: int | None = None
    tfds: str | None = None
    as_split: str | None = None
    float32: bool = False
    force: bool = False
    format_options: Mapping[str, Any] = field(default_factory=dict)
    """The formats' own options that were given, by name."""

    def __post_init__(self) -> None:
        require_positive("--shards", self.shards)
        require_positive("--shard-size", self.shard_size)
        require_positive("--shard-records", self.shard_records)
        if self.compress not in (None, "gzip", "zlib", "zstd", "none"):
            raise UsageError(f"--compress is gzip, zlib, zstd or none, not '{self.compress}'")
        if self.shards and (self.shard_size or self.shard_records):
            raise UsageError("--shards cannot be combined with --shard-size or --shard-records")
        if self.output == "":
            raise UsageError("-o is empty")
        if self.to_stdout and (self.is_sharded or self.tfds is not None or self.force):
            raise UsageError("--shards, --shard-size, --shard-records, --tfds and --force need -o")
        if self.as_split is not None and self.tfds is None:
            raise UsageError("--as-split needs --tfds")

    @property
    def to_stdout(self) -> bool:
        return self.output in (None, "-")

    @property
    def is_sharded(self) -> bool:
        return bool(self.shards or self.shard_size or self.shard_records)
