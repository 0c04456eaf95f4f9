"""What the metadata of a TFDS folder says."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.formats.registry import FORMATS, titles
from dscli.formats.tfrecord.records import PayloadFormat
from dscli.layouts.tfds.feature_json import camel_keys, labelled, normalized, whole_number
from dscli.layouts.tfds.features import FEATURES_FILE, SIDECAR_FILE, FeatureSet
from dscli.nodes.inputs import DatasetInfo
from dscli.runtime.errors import MALFORMED, DataError
from dscli.schema.features import LABEL_NAMES
from dscli.storage.base import Entry
from dscli.storage.store import read_whole, store_for

INFO_FILE = "dataset_info.json"
DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class Split(NamedTuple):
    name: str
    shard_lengths: tuple[int, ...]
    shard_names: tuple[str, ...]
    """Relative to the folder."""
    template: str
    plain: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Folder:
    path: str
    info: Mapping[str, Any]
    """The content of dataset_info.json, with keys in camel case."""
    splits: Mapping[str, Split]
    features: FeatureSet | None
    """None if the features are not recorded."""
    entries: Mapping[str, Entry]
    """What stands directly in the folder, by name."""
    format: PayloadFormat
    """Of the shards that the `splits` name."""

    @property
    def info_path(self) -> str:
        return self.entries[INFO_FILE].path

    @property
    def ordered(self) -> bool:
        return bool(self.info.get("disableShuffling"))

    def summary(self, inputs: Collection[str]) -> DatasetInfo:
        read = [
            name
            for name, split in self.splits.items()
            if any(os.path.join(self.path, shard) in inputs for shard in split.shard_names)
        ]
        sizes = {name: sum(split.shard_lengths) for name, split in self.splits.items()}
        name, version = (str(self.info.get(key, "")) for key in ("name", "version"))
        return DatasetInfo(name, version, sizes, read)


def shard_names(
    template: str, dataset: str, split: str, total: int, suffix: str
) -> tuple[str, ...]:
    """Raises KeyError or ValueError if the template is malformed."""
    width = max(5, len(str(total)))
    template = template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
    values = {
        "DATASET": dataset,
        "SPLIT": split,
        "FILEFORMAT": suffix,
        "NUM_SHARDS": f"{total:0{width}}",
    }
    parts = [
        re.sub(r"\{(\w*)\}", lambda match: values[match[1]], part)
        for part in template.split("{SHARD_INDEX}")
    ]
    if len(parts) == 1 and total > 1:
        raise ValueError(f"the template {template!r} gives {total} shards one name")
    sample = "0".join(parts)
    if os.path.isabs(sample) or ".." in sample.split("/") or "\0" in sample:
        raise ValueError(f"the shard name {sample!r} leads out of the folder")
    return tuple(f"{number:0{width}}".join(parts) for number in range(total))


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        problem = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        cause = f"damaged TFDS metadata ({problem}); a glob reads the shards without it"
        raise DataError(cause, file=path) from None


def load_folder(path: str, *, sidecar: bool = True) -> Folder | None:
    """None if there is no dataset_info.json."""
    entries = {os.path.basename(entry.path): entry for entry in store_for(path).list(path)}
    if INFO_FILE not in entries:
        return None
    info_path = entries[INFO_FILE].path
    with _parsing(info_path):
        info = camel_keys(json.loads(read_whole(entries[INFO_FILE])))
        format = _format_of(info, info_path)
        splits = [
            _split(camel_keys(plain), info["name"], format) for plain in info.get("splits", ())
        ]
    by_name = {split.name: split for split in splits}
    return Folder(path, info, by_name, _features(info, entries, sidecar), entries, format)


def shard_formats() -> list[PayloadFormat]:
    return [format for format in FORMATS.values() if isinstance(format, PayloadFormat)]


def _format_of(info: Mapping[str, Any], path: str) -> PayloadFormat:
    """A dataset may be stored in several. TFRecord then comes first, since it needs no extra."""
    stored = info.get("fileFormat") or "tfrecord"
    for format in shard_formats():
        if format.tfds_name in (stored, *info.get("alternativeFileFormats", ())):
            return format
    cause = (
        f"the dataset is stored as {stored}, and dscli reads only TFDS folders of "
        f"{titles(shard_formats(), 'or')}; prepare it with file_format='tfrecord'"
    )
    raise DataError(cause, file=path)


def _split(plain: dict[str, Any], dataset: str, format: PayloadFormat) -> Split:
    name, lengths = plain["name"], plain.get("shardLengths", [])
    if not isinstance(name, str) or not isinstance(lengths, list):
        raise ValueError(f"bad split {name!r}")
    if not lengths and whole_number(plain.get("numShards", 0)):
        raise ValueError(f"split '{name}' has shards but no shardLengths")
    template = plain.get("filepathTemplate") or DEFAULT_TEMPLATE
    names = shard_names(template, dataset, name, len(lengths), format.tfds_name)
    return Split(name, tuple(map(whole_number, lengths)), names, template, plain)


def _features(
    info: Mapping[str, Any], entries: Mapping[str, Entry], sidecar: bool
) -> FeatureSet | None:
    own_file = entries.get(FEATURES_FILE)
    if not own_file and not info.get("features"):
        return None
    with _parsing((own_file or entries[INFO_FILE]).path):
        plain = json.loads(read_whole(own_file)) if own_file else info["features"]
        features = FeatureSet(normalized(plain))
        label_files = [
            (entries[name], feature) for name, feature in labelled(features.tree) if name in entries
        ]
    for entry, feature in label_files:
        with _parsing(entry.path):
            lines = read_whole(entry).decode().split("\n")
            feature[LABEL_NAMES] = [line.strip() for line in lines if line.strip()]
    if sidecar and (entry_beside := entries.get(SIDECAR_FILE)):
        features = features.with_sidecar(entry_beside)
    with _parsing((own_file or entries[INFO_FILE]).path):
        features.schema  # noqa: B018 (computed now, so that a fault names its file)
    return features
