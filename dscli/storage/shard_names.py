"""The names of shards, such as train.tfrecord-00001-of-00004."""

import os
import re
from typing import NamedTuple

from dscli.storage.compression import split_suffix

_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)([^/\d][^/]*|)", re.DOTALL)


class Shard(NamedTuple):
    set_name: str
    """The path without its -N-of-M."""
    number: int
    total: int


def parse_shard(path: str) -> Shard | None:
    match = "-of-" in path and _SHARD.fullmatch(path)
    return Shard(match[1] + match[4], int(match[2]), int(match[3])) if match else None


def shard_path(path: str, number: int, total: int, *, after_suffix: bool) -> str:
    """TFRecord shards are numbered `after_suffix`, as TensorFlow's are."""
    plain, compressed = split_suffix(path)
    stem, suffix = (plain, "") if after_suffix else os.path.splitext(plain)
    width = max(5, len(str(total)))
    return f"{stem}-{number:0{width}}-of-{total:0{width}}{suffix}{compressed}"
