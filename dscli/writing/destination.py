"""Where a stream goes: the names of its files, what they replace, and the metadata beside them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from dscli.formats.base import Encoding
from dscli.formats.registry import FORMATS, FormatEntry, format_of_name, parse_format
from dscli.layouts.files.sidecar import FileRecord, Sidecar, load_sidecar, sidecar_path
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.compression import SUFFIXES, split_suffix
from dscli.storage.pipes import STDIN_NAME
from dscli.storage.shard_names import parse_shard, shard_path
from dscli.storage.store import store_for
from dscli.stream.stream import Stream

SPLIT_MARK = "{split}"


class WrittenFile(NamedTuple):
    path: str
    records: int
    size: int
    """Of the encoded records, before compression."""
    first_checksum: int | None


class Destination(Protocol):
    """A stream has one part, or several after `split`. Making one checks that it may be written."""

    format: FormatEntry
    variant: str
    compression: str | None
    in_place: bool
    """Stdout, a device or a named pipe: what is written cannot be taken back."""

    def unsettled_encoding(self, stream: Stream) -> Encoding | None: ...

    def target(self) -> FormatLimits: ...

    def encoding(self, stream: Stream, schema: Type) -> Encoding: ...

    def path(self, part: int, shard: int, total: int) -> str: ...

    def replaced(self) -> Sequence[str]:
        """The existing files that must not outlive the new ones."""

    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        """The files to write last, given each part's shards."""


def destination_for(stream: Stream, options: WriteOptions) -> Destination:
    if options.tfds is None:
        return FileDestination(stream, options)
    from dscli.layouts.tfds.destination import TfdsDestination

    return TfdsDestination(stream, options)


def refuse_inputs(stream: Stream, outputs: Iterable[str]) -> None:
    """An existing output must not be an input, by any name."""
    existing = {
        store_for(path).identity(path): path for path in outputs if store_for(path).stat(path)
    }
    for file in stream.files if existing else ():
        path = "/dev/fd/0" if file.path == STDIN_NAME else file.path
        # A URL's identity needs no request, and this one has lost its credentials.
        exists = is_url(path) or store_for(path).stat(path)
        if exists and (output := existing.get(store_for(path).identity(path))):
            raise UsageError(
                f"the output is also the input {file.path}; write to another name", file=output
            )


class FileDestination:
    def __init__(self, stream: Stream, options: WriteOptions) -> None:
        self._stream = stream
        self._options = options
        output = "" if options.to_stdout else str(options.output)
        self.format, self.variant = _format_of(output, options.to)
        codec = options.compress or SUFFIXES.get(split_suffix(output)[1].lower())
        self.compression = None if codec == "none" else codec
        if bool(stream.parts) != (SPLIT_MARK in output):
            needs = "split needs -o with {split} in it, or --tfds"
            raise UsageError(needs if stream.parts else "{split} in -o needs the split command")
        self._names = [output.replace(SPLIT_MARK, part.name) for part in stream.parts] or [output]
        entry = store_for(output).stat(output) if output else None
        self.in_place = not output or bool(entry and entry.kind == "pipe")
        if self.in_place and options.is_sharded:
            raise UsageError("a device or pipe cannot hold shards", file=output)
        self._existing = (
            [] if self.in_place else [path for name in self._names for path in self._found(name)]
        )
        if (
            not output
            and (redirected := store_for("/").stat("/dev/fd/1"))
            and redirected.kind == "file"
        ):
            refuse_inputs(stream, [redirected.path])
        refuse_inputs(stream, self._existing)
        if self._existing and not options.force:
            raise UsageError("the output exists; --force replaces it", file=self._existing[0])

    def _found(self, name: str) -> list[str]:
        store = store_for(name)
        folder, base = os.path.split(name)
        if not base:
            raise UsageError("-o names a folder; name a file in it, or use --tfds", file=name)
        if self._options.is_sharded:
            members = [
                (entry, parse_shard(os.path.basename(entry.path))) for entry in store.list(folder)
            ]
            entries = [entry for entry, shard in members if shard and shard.set_name == base]
        else:
            entries = list(filter(None, [store.stat(name)]))
        for entry in entries:
            if entry.kind == "folder":
                raise UsageError(
                    "the output is a folder; name a file in it, or use --tfds", file=entry.path
                )
        return sorted(entry.path for entry in entries)

    def unsettled_encoding(self, stream: Stream) -> Encoding | None:
        return self.format.load().unsettled_encoding(stream, self.variant, self.in_place)

    def target(self) -> FormatLimits:
        return self.format.load().target(self.variant)

    def encoding(self, stream: Stream, schema: Type) -> Encoding:
        return self.format.load().encoding(stream, schema, self.variant)

    def path(self, part: int, shard: int, total: int) -> str:
        if not self._options.is_sharded:
            return self._names[part]
        return shard_path(
            self._names[part], shard, total, after_suffix=self.format.name == "tfrecord"
        )

    def replaced(self) -> Sequence[str]:
        own = (
            []
            if self._options.is_sharded
            else [name for name in self._names if not parse_shard(name)]
        )
        members = self._existing if self._options.is_sharded else own
        sidecars = dict.fromkeys(map(sidecar_path, members))
        return [*self._existing, *(path for path in sidecars if _exists(path))]

    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        is_tfrecord = self.format.name == "tfrecord"
        if not self._stream.settings.sidecar or not (is_tfrecord or self._stream.ordered):
            return {}
        schema = encoding.schema if is_tfrecord and encoding.variant == "example" else None
        sidecars = {}
        for files in written:
            listed = {
                os.path.basename(file.path): FileRecord(file.records, file.first_checksum)
                for file in files
            }
            sidecar = Sidecar(listed, self._stream.ordered, encoding.variant, schema)
            path = sidecar_path(files[0].path)
            if not self._options.is_sharded and parse_shard(files[0].path):
                sidecar = _with_siblings(sidecar, path)
            sidecars[path] = sidecar.to_bytes()
        return sidecars


def _exists(path: str) -> bool:
    return len(os.fsencode(os.path.basename(path))) < 256 and store_for(path).stat(path) is not None


def _with_siblings(sidecar: Sidecar, path: str) -> Sidecar:
    """A shard that is written on its own joins the sidecar of its set."""
    earlier = load_sidecar(path)
    if not earlier or earlier.files.keys() <= sidecar.files.keys():
        return sidecar
    if (earlier.message, earlier.schema) != (sidecar.message, sidecar.schema):
        cause = "this shard's types differ from the others'; declare them with --schema"
        raise TypeConflictError(cause, file=path)
    return replace(
        sidecar,
        files={**earlier.files, **sidecar.files},
        ordered=sidecar.ordered and earlier.ordered,
    )


def _format_of(output: str, told: str | None) -> tuple[FormatEntry, str]:
    if told:
        return parse_format(told, "--to")
    if entry := format_of_name(output) if output else FORMATS["jsonl"]:
        return entry, ""
    raise UsageError(
        f"the name does not tell the format; add --to {'|'.join(FORMATS)}", file=output
    )
