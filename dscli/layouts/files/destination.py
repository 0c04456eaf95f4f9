"""The destination of -o: a file or a set of shards for each part, with their sidecars."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from dscli.formats.base import Encoding, Format
from dscli.formats.registry import DEFAULT, FORMATS, format_of_name, parse_format
from dscli.layouts.destination import (
    SPLIT_MARK,
    Destination,
    WrittenFile,
    inputs_among,
    part_names,
    refuse_inputs,
    require_apart,
    require_force,
)
from dscli.layouts.files.sidecar import (
    FileRecord,
    Sidecar,
    load_sidecar,
    sidecar_entry,
    sidecar_path,
)
from dscli.nodes.stream import Stream
from dscli.runtime.errors import StorageError, TypeConflictError, UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.conversions import as_laid_out
from dscli.storage.base import Entry, appeared
from dscli.storage.compression import SUFFIXES, split_suffix
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.shard_names import parse_shard, shard_path, stored_sets, stored_shards
from dscli.storage.store import store_for


class FileDestination(Destination):
    appends = True

    def __init__(self, stream: Stream, options: WriteOptions) -> None:
        output = "" if options.to_stdout else str(options.output)
        super().__init__(stream, *_format_of(output, options.to), options)
        method = options.compress or SUFFIXES.get(split_suffix(output)[1].lower())
        self.compression = None if method == "none" else method
        if bool(stream.parts) != (SPLIT_MARK in output):
            needs = "split needs -o with {split} in it, or --tfds"
            raise UsageError(needs if stream.parts else "{split} in -o needs the split command")
        names = list(map(self.format.file_names, part_names(stream, output)))
        self._names = [files[0] for files in names]
        entry = store_for(output).stat(output) if output else None
        self.in_place = not output or bool(entry and entry.kind == "pipe")
        if self.in_place and options.is_sharded:
            raise UsageError("a device or pipe cannot hold shards", file=output)
        if self.in_place and len(names[0]) > 1:
            raise UsageError(f"{self.format.name} is several files, so it needs -o and a name")
        self._files = [] if self.in_place else names
        self._all_names = [name for files in self._files for name in files]
        require_apart([*self._all_names, *(each.path for each in stream.documents)])
        self._by_part: list[list[str]] = []
        self._parts_of: dict[str, int] = {}
        """The part that each sidecar describes."""
        self.is_one_file = len(self._all_names) == 1 and not options.is_sharded
        self._existing = self._found()
        redirected = None if output else store_for("/").stat("/dev/fd/1")
        if redirected and redirected.kind == "file":
            refuse_inputs(stream, [redirected.path])
        refuse_inputs(stream, self._existing)
        require_force(self._existing, options.force or options.append)

    def refresh(self) -> None:
        self._existing = self._found()
        if self._existing and not self.options.force:
            raise appeared(self._existing[0])

    def _found(self) -> list[str]:
        for name in self._all_names:
            if not os.path.basename(name):
                raise UsageError("-o names a folder; name a file in it, or use --tfds", file=name)
        files = {name: [*filter(None, [store_for(name).stat(name)])] for name in self._all_names}
        sets: dict[str, list[Entry]] = {name: [] for name in self._all_names}
        # One file may go to a folder or a bucket that its writer has no right to list.
        with suppress(*[] if self.options.is_sharded else [PermissionError, StorageError]):
            sets = stored_sets(self._all_names)
        alike, unlike = (sets, files) if self.options.is_sharded else (files, sets)
        self._by_part = []
        for names in self._files:
            for entry in (found := [entry for name in names for entry in alike[name]]):
                if entry.kind == "folder":
                    cause = "the output is a folder; name a file in it, or use --tfds"
                    raise UsageError(cause, file=entry.path)
            # One file and a set of the same name are one output, unless one is made from the other.
            other = [entry.path for name in names for entry in unlike[name] if entry.kind == "file"]
            if not self.options.append and any(inputs_among(self._stream, other)):
                other = []
            self._by_part.append([*(entry.path for entry in found), *other])
        return [path for paths in self._by_part for path in paths]

    def path(self, part: int, shard: int, total: int) -> str:
        if not self.options.is_sharded:
            return self._names[part]
        return shard_path(self._names[part], shard, total, after_suffix=self.format.numbered_last)

    def replaced(self) -> Sequence[str]:
        # A shard that is written on its own shares its set's sidecar.
        names = dict.fromkeys([*self._existing, *([] if self.options.is_sharded else self._names)])
        shared = {name for name in self._all_names if parse_shard(name)}
        sidecars = (sidecar_path(name) for name in names if name not in shared)
        return [*self._existing, *filter(sidecar_entry, dict.fromkeys(sidecars))]

    def has_metadata(self, encoding: Encoding) -> bool:
        stream = self._stream
        if self.format.as_bytes:  # how many records it has is for each reader to say
            return False
        return stream.settings.sidecar and bool(
            encoding.variant or encoding.schema or stream.ordered
        )

    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        if not self.has_metadata(encoding):
            return {}
        sidecars = {}
        for part, files in enumerate(written):
            listed = {
                os.path.basename(file.path): FileRecord(file.records, file.first_checksum)
                for file in files
            }
            sidecar = Sidecar(listed, self._stream.ordered, encoding.variant, encoding.schema)
            path = sidecar_path(files[0].path)
            if not self.options.is_sharded and parse_shard(files[0].path):
                sidecar = _with_siblings(sidecar, path)
            if path in sidecars:
                require_apart([path, path])
            sidecars[path], self._parts_of[path] = sidecar.to_bytes(), part
        return sidecars

    def permissions(self, part: int) -> Permissions:
        if (older := self._by_part[part]) and self.options.append:
            return OPEN.like(older)
        name = self._names[part]
        if not older and not is_url(name) and (shard := parse_shard(name)):
            older = [entry.path for entry in stored_shards(shard.set_name, shard.total)]
        return self._sources.like(older)

    def metadata_permissions(self, path: str) -> Permissions:
        part = self._parts_of.get(path, 0)  # a subclass may write metadata of its own
        return self.permissions(part).like({path, *map(sidecar_path, self._by_part[part])})


def _with_siblings(sidecar: Sidecar, path: str) -> Sidecar:
    """A shard that is written on its own joins the sidecar of its set."""
    earlier = load_sidecar(path)
    if not earlier or earlier.files.keys() <= sidecar.files.keys():
        return sidecar
    if earlier.schema and sidecar.schema and earlier.schema != sidecar.schema:
        earlier = replace(earlier, schema=as_laid_out(earlier.schema))
        sidecar = replace(sidecar, schema=as_laid_out(sidecar.schema))
    if (earlier.variant, earlier.schema) != (sidecar.variant, sidecar.schema):
        cause = "this shard's types differ from the others'; declare them with --schema"
        raise TypeConflictError(cause, file=path)
    return replace(
        sidecar,
        files={**earlier.files, **sidecar.files},
        ordered=sidecar.ordered and earlier.ordered,
    )


def _format_of(output: str, told: str | None) -> tuple[Format, str]:
    named = format_of_name(output) if output else DEFAULT
    format, variant = parse_format(told, "--to") if told else (named, "")
    if not format:
        names = "|".join(each.name for each in FORMATS.values() if each.writable)
        raise UsageError(f"the name does not tell the format; add --to {names}", file=output)
    if not format.writable:
        raise UsageError(f"{format.name} is only for reading")
    return format, variant
