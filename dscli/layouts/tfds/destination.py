"""The destination of --tfds: a folder that `tfds.builder_from_directory` loads."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from dscli import kernel
from dscli.batch.rounding import rounding_if
from dscli.batch.steps import Step
from dscli.formats.base import Encoding
from dscli.formats.registry import parse_format, titles
from dscli.formats.tfrecord.records import FRAME_BYTES, PayloadFormat, raw_float_notes
from dscli.layouts.destination import Destination, Shard, WrittenFile, refuse_inputs, require_force
from dscli.layouts.files.sidecar import sidecar_entry, sidecar_path
from dscli.layouts.tfds.encoding import features_for_copy, joining_step, settled_step
from dscli.layouts.tfds.features import FeatureSet
from dscli.layouts.tfds.folder import DEFAULT_TEMPLATE, INFO_FILE, shard_formats, shard_names
from dscli.layouts.tfds.images import watching_images
from dscli.layouts.tfds.update import FolderUpdate, NewSplit
from dscli.nodes.stream import Stream
from dscli.runtime.errors import StorageError, UsageError, suggestion
from dscli.runtime.write_options import WriteOptions
from dscli.schema.features import require_stored_meanings
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.shard_names import shard_path, stored_sets
from dscli.storage.store import store_for

_names = lru_cache(maxsize=1)(shard_names)


class TfdsDestination(Destination):
    appends = True

    def __init__(self, stream: Stream, options: WriteOptions) -> None:
        self._shards = _shard_format(options)
        super().__init__(stream, self._shards, "example", options)
        if stream.parts and options.as_split is not None:
            raise UsageError("split names the splits with --into, so it takes no --as-split")
        self._folder, self._dataset = str(options.output), str(options.tfds)
        self._splits = [part.name for part in stream.parts] or [
            "train" if options.as_split is None else options.as_split
        ]
        self._update = FolderUpdate(
            self._folder,
            self._dataset,
            self._splits,
            stream,
            options.force,
            self._shards,
            options.append,
        )
        self._features = self._update.required_features
        """Those of the latest encoding."""
        self._sidecars: set[str] = set()
        """Of adopted shards that get other names. The features took their types over."""
        extended = (path for name in self._splits for path in self._stored_paths(name))
        refuse_inputs(stream, [*self._find_old_shards(), *extended])
        self._require_replaceable()

    def refresh(self) -> None:
        assert self._features
        self._update.refresh(self._features)
        self._find_old_shards()
        self._require_replaceable()

    def _find_old_shards(self) -> list[str]:
        sets = stored_sets(map(self._set_name, self._splits)).values()
        in_the_way = (shard.path for shards in sets for shard in shards)
        extended = {path for name in self._splits for path in self._stored_paths(name)}
        self._old_shards = sorted({*self._update.old_shards(), *in_the_way} - extended)
        return self._old_shards

    def _stored_paths(self, split: str) -> list[str]:
        stored = self._update.extended.get(split)
        return [os.path.join(self._folder, name) for name in stored.shard_names] if stored else []

    def _require_replaceable(self) -> None:
        if needed := self._update.kept_shards().intersection(self._old_shards):
            raise UsageError(
                "this shard belongs to another split; choose another split name", file=min(needed)
            )
        if self._update.is_blank:
            return
        if self._old_shards and self.options.append:
            cause = f"{INFO_FILE} does not list this shard; adopt it, or move it away"
            raise UsageError(cause, file=self._old_shards[0])
        require_force(self._old_shards, self.options.force)

    def _set_name(self, split: str) -> str:
        return os.path.join(self._folder, f"{self._dataset}-{split}.{self._shards.tfds_name}")

    def unsettled_encoding(self, stream: Stream) -> Encoding | None:
        if self._update.required_features:
            return self._joining(stream, self._update.required_features)
        features = features_for_copy(stream)
        return self._encoding(stream, features, kernel.frame_record()) if features else None

    def limits(self) -> FormatLimits:
        return FormatLimits("TFDS", missing="nowhere", narrow_floats=True)

    def encoding(self, stream: Stream, schema: Type) -> Encoding:
        if self._update.required_features:
            return self._joining(stream, self._update.required_features)
        features, notes = FeatureSet.of(schema), raw_float_notes(schema, "tfds")
        return self._encoding(stream, features, settled_step(stream, schema, features), notes)

    def _joining(self, stream: Stream, required: FeatureSet) -> Encoding:
        fitting = partial(joining_step, stream, required, self._folder)
        step = rounding_if(self.options.float32, fitting)
        require_stored_meanings(stream.schema, required.schema, ("the new records", self._folder))
        return self._encoding(stream, required, step)

    def _encoding(
        self, stream: Stream, features: FeatureSet, step: Step, notes: tuple[str, ...] = ()
    ) -> Encoding:
        _require_supervised(features, self.options.supervised)
        self._features = features
        encoding = self._shards.from_frames(Encoding(step, notes=notes), self._stream.settings)
        declare = None if self._update.required_features else self._declare
        return watching_images(encoding, stream, features, declare)

    def _declare(self, features: FeatureSet) -> None:
        self._features = features

    def path(self, part: int, shard: int, total: int) -> str:
        split = self._splits[part]
        template = self._template(split, total)
        if template == DEFAULT_TEMPLATE:  # the total may change with each new shard
            return shard_path(self._set_name(split), shard, total, after_suffix=True)
        names = _names(template, self._dataset, split, total, self._shards.tfds_name)
        return os.path.join(self._folder, names[shard])

    def _template(self, split: str, total: int) -> str:
        """A stored one stays, unless it can name only one shard."""
        stored = self._update.extended.get(split)
        template = stored.template if stored else DEFAULT_TEMPLATE
        return template if total == 1 or "{SHARD_" in template else DEFAULT_TEMPLATE

    def joined(self, part: int, new: Sequence[Shard], encoding: Encoding) -> Sequence[Shard]:
        if not (stored := self._update.extended.get(self._splits[part])):
            return new
        shards: list[Shard] = []
        for path, records in zip(
            self._stored_paths(stored.name), stored.shard_lengths, strict=True
        ):
            if not (entry := store_for(path).stat(path)):
                raise StorageError("this shard of the split is missing", file=path)
            shards.append((WrittenFile(path, records, entry.size or 0, None), [path]))
        shards += new if any(file.records for file, _ in new) else ()
        for number, (_, [source]) in enumerate(shards):
            path = self.path(part, number, len(shards))
            if path != source and store_for(path).stat(path):
                raise UsageError("the split needs this name; move the file away", file=path)
            if path != source and number < len(stored.shard_names):
                self._sidecars.add(sidecar_path(source))
        return shards

    def permissions(self, part: int) -> Permissions:
        if stored := self._stored_paths(self._splits[part]):
            return OPEN.like(stored)
        return self._sources.like(self._old_shards or sorted(self._update.kept_shards()))

    def metadata_permissions(self, path: str) -> Permissions:
        if self._update.required_features:  # the readers of the other splits need it
            return OPEN.like([path])
        return self._sources.like([*self._old_shards, path])

    def replaced(self) -> Sequence[str]:
        sidecars = filter(sidecar_entry, sorted(self._sidecars))
        return [*self._old_shards, *self._update.old_metadata(), *sidecars]

    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        assert self._features
        splits = [
            NewSplit(
                name,
                [file.records for file in files],
                sum(file.size - FRAME_BYTES * file.records for file in files),
                self._template(name, len(files)),
            )
            for name, files in zip(self._splits, written, strict=True)
        ]
        return self._update.metadata(self._features, splits, self.options.supervised)


def _require_supervised(features: FeatureSet, names: Sequence[str]) -> None:
    """TFDS looks only among the top-level features."""
    known = features.schema.as_record().fields
    for name in names:
        if name not in known:
            cause = f"--supervised: there is no top-level field '{name}'{suggestion(name, known)}"
            raise UsageError(cause)


def _shard_format(options: WriteOptions) -> PayloadFormat:
    format, variant = parse_format(options.to or "tfrecord", "--to")
    if not isinstance(format, PayloadFormat) or variant not in ("", "example"):
        kinds = titles(shard_formats(), "or")
        raise UsageError(f"--tfds writes {kinds} Examples, so it cannot go with --to {options.to}")
    if options.compress not in (None, "none"):
        raise UsageError("TFDS reads only uncompressed shards, so --tfds cannot go with --compress")
    if "{split}" in str(options.output):
        raise UsageError("--tfds puts every split in one folder, so -o takes no {split}")
    return format
