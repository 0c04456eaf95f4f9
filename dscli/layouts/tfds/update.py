"""Adding splits to a TFDS folder, which may or may not exist yet."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dscli.formats.tfrecord.records import PayloadFormat
from dscli.layouts.destination import OutdatedError, require_force
from dscli.layouts.tfds.feature_json import labelled, normalized
from dscli.layouts.tfds.features import FEATURES_FILE, SIDECAR_FILE, FeatureSet, json_file
from dscli.layouts.tfds.folder import DEFAULT_TEMPLATE, INFO_FILE, Folder, load_folder
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.storage.store import store_for

_INHERITED = ("description", "citation", "location", "redistributionInfo")


class NewSplit(NamedTuple):
    name: str
    shard_lengths: Sequence[int]
    payload_bytes: int
    template: str = DEFAULT_TEMPLATE

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "shardLengths": [str(length) for length in self.shard_lengths],
            "numBytes": str(self.payload_bytes),
            "filepathTemplate": self.template,
        }


def require_names(dataset: str, splits: Sequence[str]) -> None:
    if not re.fullmatch(r"[a-zA-Z]\w*", dataset, re.ASCII):
        raise UsageError(f"--tfds '{dataset}': a name is a letter, then letters, digits or _")
    for split in splits:
        if split == "all" or not re.fullmatch(r"[\w-]+", split):
            raise UsageError(
                f"TFDS cannot name a split '{split}'; use letters, digits, _ and -, but not 'all'"
            )


class FolderUpdate:
    """Making one checks that the splits may be added."""

    def __init__(
        self,
        path: str,
        dataset: str,
        splits: Sequence[str],
        stream: Stream,
        force: bool,
        format: PayloadFormat,
        append: bool = False,
    ) -> None:
        require_names(dataset, splits)
        self._format = format
        self._path, self._dataset, self._stream = path, dataset, stream
        self._splits, self._force, self._append = splits, force, append
        if (entry := store_for(path).stat(path)) and entry.kind != "folder":
            raise UsageError("--tfds writes a folder, but this is a file", file=path)
        self._load()

    def _load(self) -> None:
        self._old = load_folder(self._path, sidecar=self._stream.settings.sidecar)
        old_splits = self._old.splits if self._old else {}
        named = {name: old_splits[name] for name in self._splits if name in old_splits}
        self.is_blank = self._append and named == old_splits and _is_blank(self._old)
        """It was started with no records, and so has no features for an append to fit."""
        self.extended = named if self._append and not self.is_blank else {}
        """The stored splits that gain shards."""
        self._replaced = [] if self.extended else list(named.values())
        force = self._force or self.is_blank
        if self._replaced and not force:
            cause = f"the split '{self._replaced[0].name}' exists; --force replaces it"
            raise UsageError(cause, file=self._path)
        self._joined = self._old if len(old_splits) > len(self._replaced) else None
        if self._joined:
            _require_joinable(self._joined, self._dataset, self._format)
        else:
            require_force(self.old_metadata(), force)

    def refresh(self, features: FeatureSet) -> None:
        """Takes in the splits that other runs have added, which must have these `features`."""
        before = self.required_features
        self._load()
        if not (now := self.required_features) or now == before:
            return
        sidecar = self._stream.settings.sidecar
        if _as_stored(now, sidecar) != _as_stored(features, sidecar):
            if self._append:
                raise OutdatedError.of(self._path)
            cause = (
                "another run gave the folder other features meanwhile; "
                "run this again, and its records are held to those"
            )
            raise TypeConflictError(cause, file=self._path)

    @property
    def required_features(self) -> FeatureSet | None:
        """Those of the splits which stay."""
        return self._joined.features if self._joined else None

    def kept_shards(self) -> set[str]:
        splits = self._joined.splits.values() if self._joined else ()
        kept = (split for split in splits if split not in self._replaced)
        return {os.path.join(self._path, name) for split in kept for name in split.shard_names}

    def old_shards(self) -> list[str]:
        """Those of the splits that are replaced."""
        return self._existing([name for split in self._replaced for name in split.shard_names])

    def old_metadata(self) -> list[str]:
        """The files about features that no remaining split has."""
        if self._joined:
            return []
        features = self._old.features if self._old else None
        labels = [name for name, _ in labelled(features.tree)] if features else []
        return self._existing([FEATURES_FILE, SIDECAR_FILE, *labels])

    def _existing(self, names: Sequence[str]) -> list[str]:
        paths = (os.path.join(self._path, name) for name in dict.fromkeys(names))
        return [path for path in paths if store_for(path).stat(path)]

    def metadata(
        self, features: FeatureSet, splits: Sequence[NewSplit], supervised: Sequence[str] = ()
    ) -> Mapping[str, bytes]:
        """dataset_info.json comes last: it is what makes the folder a dataset."""
        joined = self._joined
        info = dict(joined.info) if joined else self._new_info(features)
        if supervised:  # the pair that TFDS gives with `as_supervised=True`
            items = [{"featureKey": name} for name in supervised]
            info["supervisedKeys"] = {"tuple": {"items": items}}
        listed = {name: split.plain for name, split in joined.splits.items()} if joined else {}
        info["splits"] = [*{**listed, **{split.name: split.to_json() for split in splits}}.values()]
        if self._stream.ordered:
            info["disableShuffling"] = True
        files = {} if joined else features.files(self._stream.settings.sidecar)
        files[INFO_FILE] = json_file(info)
        return {os.path.join(self._path, name): content for name, content in files.items()}

    def _new_info(self, features: FeatureSet) -> dict[str, Any]:
        info = {"name": self._dataset, "version": "1.0.0", "fileFormat": self._format.tfds_name}
        source = self._stream.dataset
        if not isinstance(source, Folder):
            return info
        keys = [*_INHERITED]
        fields = features.schema.fields.keys()
        if source.features and source.features.schema.fields.keys() <= fields:
            keys.append("supervisedKeys")
        if source.info["name"] == self._dataset:
            keys += ["version", "releaseNotes", "configName", "configDescription"]
        return {**info, **{key: source.info[key] for key in keys if key in source.info}}


def _is_blank(folder: Folder | None) -> bool:
    if not folder or not folder.features or folder.features.schema.children:
        return False
    return not any(sum(split.shard_lengths) for split in folder.splits.values())


def _as_stored(features: FeatureSet, sidecar: bool) -> dict[str, object]:
    files: dict[str, Any] = features.files(sidecar)
    return {**files, FEATURES_FILE: normalized(json.loads(files[FEATURES_FILE]))}


def _require_joinable(folder: Folder, dataset: str, format: PayloadFormat) -> None:
    if folder.info["name"] != dataset:
        cause = (
            f"the folder holds the dataset '{folder.info['name']}', not '{dataset}'; "
            "write to another folder"
        )
    elif not folder.features:
        cause = f"its splits have no {FEATURES_FILE} to fit; give them one with adopt --force"
    elif folder.info.get("alternativeFileFormats"):
        cause = (
            "its splits are stored in further formats, which dscli cannot add to; "
            "write to another folder"
        )
    elif folder.format.name != format.name:
        cause = (
            f"its splits are {folder.format.title} files, and this one would be {format.title}; "
            f"write it with --to {folder.format.name}"
        )
    else:
        return
    raise UsageError(cause, file=folder.path)
