"""The destination of --tfds: a folder that `tfds.builder_from_directory` loads."""

import os
from collections.abc import Mapping, Sequence

from dscli import kernel
from dscli.formats.base import Encoding, PlainSink
from dscli.formats.registry import FORMATS, parse_format
from dscli.layouts.tfds.encoding import joining_step, layout_for_copy, settled_step
from dscli.layouts.tfds.features import Layout
from dscli.layouts.tfds.update import FolderUpdate, NewSplit
from dscli.runtime.errors import UsageError
from dscli.runtime.write_options import WriteOptions
from dscli.schema.paths import leaves
from dscli.schema.settling import FormatLimits
from dscli.schema.types import COMPLEX, Type
from dscli.storage.shard_names import parse_shard, shard_path
from dscli.storage.store import store_for
from dscli.stream.stream import Step, Stream
from dscli.writing.destination import WrittenFile, refuse_inputs

_FRAME_BYTES = 16


class TfdsDestination:
    def __init__(self, stream: Stream, options: WriteOptions) -> None:
        self.format, self.variant = FORMATS["tfrecord"], "example"
        self.compression: str | None = None
        self.in_place = False
        _require_plain_examples(options)
        if stream.parts and options.as_split is not None:
            raise UsageError("split names the splits with --into, so it takes no --as-split")
        self._folder, self._dataset = str(options.output), str(options.tfds)
        self._float32 = options.float32
        self._splits = [part.name for part in stream.parts] or [
            "train" if options.as_split is None else options.as_split
        ]
        self._update = FolderUpdate(
            self._folder, self._dataset, self._splits, stream, options.force
        )
        self._layout = self._update.required_layout
        """That of the latest encoding."""
        self._old_shards = sorted({*self._update.old_shards(), *self._shards_in_the_way()})
        refuse_inputs(stream, self._old_shards)
        if needed := self._update.kept_shards().intersection(self._old_shards):
            raise UsageError(
                "this shard belongs to another split; choose another split name", file=min(needed)
            )
        if self._old_shards and not options.force:
            raise UsageError("the output exists; --force replaces it", file=self._old_shards[0])

    def _set_name(self, split: str) -> str:
        return f"{self._dataset}-{split}.tfrecord"

    def _shards_in_the_way(self) -> list[str]:
        names = set(map(self._set_name, self._splits))
        paths = (entry.path for entry in store_for(self._folder).list(self._folder))
        return [
            path
            for path in paths
            if (shard := parse_shard(os.path.basename(path))) and shard.set_name in names
        ]

    def unsettled_encoding(self, stream: Stream) -> Encoding | None:
        if required := self._update.required_layout:
            return self._encoding(
                required, joining_step(stream, required, self._folder, self._float32)
            )
        layout = layout_for_copy(stream)
        return self._encoding(layout, kernel.frame_record()) if layout else None

    def target(self) -> FormatLimits:
        return FormatLimits("TFDS", missing="nowhere", narrow_floats=True)

    def encoding(self, stream: Stream, schema: Type) -> Encoding:
        if required := self._update.required_layout:
            return self._encoding(
                required, joining_step(stream, required, self._folder, self._float32)
            )
        layout = Layout.of(schema)
        notes = tuple(
            f"field '{path}' is {leaf.element.kind}, which a float list would round, so it is "
            "stored "
            "exactly, as raw bytes; --float32 rounds it instead"
            for path, leaf in leaves(schema)
            if leaf.element.kind in ("float64", *COMPLEX) and not leaf.element.hint("tfds")
        )
        return self._encoding(layout, settled_step(stream, schema, layout), notes)

    def _encoding(self, layout: Layout, step: Step, notes: tuple[str, ...] = ()) -> Encoding:
        self._layout = layout
        return Encoding(layout.schema, step, PlainSink, self.variant, notes=notes)

    def path(self, part: int, shard: int, total: int) -> str:
        name = self._set_name(self._splits[part])
        return os.path.join(self._folder, shard_path(name, shard, total, after_suffix=True))

    def replaced(self) -> Sequence[str]:
        return [*self._old_shards, *self._update.old_metadata()]

    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        assert self._layout
        splits = [
            NewSplit(
                name,
                [file.records for file in files],
                sum(file.size - _FRAME_BYTES * file.records for file in files),
            )
            for name, files in zip(self._splits, written, strict=True)
        ]
        return self._update.metadata(self._layout, splits)


def _require_plain_examples(options: WriteOptions) -> None:
    entry, variant = parse_format(options.to or "tfrecord", "--to")
    if entry.name != "tfrecord" or variant not in ("", "example"):
        raise UsageError(f"--tfds writes TFRecord Examples, so it cannot go with --to {options.to}")
    if options.compress not in (None, "none"):
        raise UsageError("TFDS reads only uncompressed shards, so --tfds cannot go with --compress")
    if "{split}" in str(options.output):
        raise UsageError("--tfds puts every split in one folder, so -o takes no {split}")
