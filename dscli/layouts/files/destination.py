"""The destination of -o: a file or a set of shards for each part, with their sidecars."""

import os
from collections.abc import Mapping, Sequence

from dscli.formats.base import Encoding, Format
from dscli.formats.registry import DEFAULT, FORMATS, format_of_name, parse_format
from dscli.layouts.destination import (
    SPLIT_MARK,
    Destination,
    WrittenFile,
    part_names,
    refuse_inputs,
    require_force,
)
from dscli.layouts.files.sidecar import (
    FileRecord,
    Sidecar,
    load_sidecar,
    sidecar_entry,
    sidecar_path,
)
from dscli.runtime.dataclasses import replace
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.write_options import WriteOptions
from dscli.schema.conversions import as_laid_out
from dscli.storage.base import appeared
from dscli.storage.compression import SUFFIXES, split_suffix
from dscli.storage.shard_names import parse_shard, shard_path, stored_sets
from dscli.storage.store import store_for
from dscli.stream.stream import Stream


class FileDestination(Destination):
    appends = True

    def __init__(self, stream: Stream, options: WriteOptions) -> None:
        self._stream = stream
        output = "" if options.to_stdout else str(options.output)
        super().__init__(*_format_of(output, options.to), options)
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
        self._all_names = [] if self.in_place else [name for files in names for name in files]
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
        if self.options.is_sharded:
            entries = [entry for found in stored_sets(self._all_names).values() for entry in found]
        else:
            entries = list(filter(None, (store_for(name).stat(name) for name in self._all_names)))
        for entry in entries:
            if entry.kind == "folder":
                raise UsageError(
                    "the output is a folder; name a file in it, or use --tfds", file=entry.path
                )
        return [entry.path for entry in entries]

    def path(self, part: int, shard: int, total: int) -> str:
        if not self.options.is_sharded:
            return self._names[part]
        return shard_path(self._names[part], shard, total, after_suffix=self.format.numbered_last)

    def replaced(self) -> Sequence[str]:
        alone = (name for name in self._names if not parse_shard(name))
        sidecars = map(sidecar_path, self._existing if self.options.is_sharded else alone)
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
        for files in written:
            listed = {
                os.path.basename(file.path): FileRecord(file.records, file.first_checksum)
                for file in files
            }
            sidecar = Sidecar(listed, self._stream.ordered, encoding.variant, encoding.schema)
            path = sidecar_path(files[0].path)
            if not self.options.is_sharded and parse_shard(files[0].path):
                sidecar = _with_siblings(sidecar, path)
            sidecars[path] = sidecar.to_bytes()
        return sidecars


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
