"""What TFDS metadata adds to an inspection: the dataset's name, its splits and its features."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from dscli.layouts.tfds.feature_json import LABEL_NAMES
from dscli.schema.field_table import Field

if TYPE_CHECKING:
    from dscli.layouts.tfds.folder import Folder


class TfdsSummary(NamedTuple):
    name: str
    version: str
    splits: dict[str, int]
    """The declared size of each split of the dataset, whether it was read or not."""
    read: list[str]
    """The splits whose shards are among the inputs."""


def summarise_tfds(folder: "Folder | None", paths: set[str]) -> TfdsSummary | None:
    if folder is None:
        return None
    read = [
        name
        for name, split in folder.splits.items()
        if any(os.path.join(folder.path, shard) in paths for shard in split.shard_names)
    ]
    return TfdsSummary(
        str(folder.info.get("name", "")),
        str(folder.info.get("version", "")),
        {name: sum(split.shard_lengths) for name, split in folder.splits.items()},
        read,
    )


@lru_cache(maxsize=16)
def _feature(hint: str | None) -> Mapping[str, Any]:
    """A sidecar can hold any text as a hint."""
    try:
        feature = json.loads(hint or "{}")
    except (ValueError, RecursionError):
        return {}
    return feature if isinstance(feature, dict) else {}


def feature_of(field: Field) -> str | None:
    """The feature's class, such as Image or ClassLabel."""
    return (
        str(_feature(field.leaf.hint("tfds")).get("pythonClassName", "")).rpartition(".")[2] or None
    )


def class_name(field: Field, label: object) -> str | None:
    names = _feature(field.leaf.hint("tfds")).get(LABEL_NAMES)
    if isinstance(names, list) and type(label) is int and 0 <= label < len(names):
        return str(names[label])
    return None
