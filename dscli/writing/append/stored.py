"""What stands under an output's name before an append: a file, a set of shards, or nothing."""

import os
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property

from dscli.formats.base import Evidence, Format
from dscli.formats.registry import FORMATS
from dscli.layouts.destination import WrittenFile
from dscli.layouts.files.sidecar import sidecar_entry, sidecar_path
from dscli.layouts.registry import LAYOUTS
from dscli.layouts.search import Search
from dscli.layouts.slices import FileMetadata, FileSlice, in_natural_order
from dscli.reading.config import ReadConfig
from dscli.reading.locate import locate
from dscli.reading.opening import OpenFile, open_file
from dscli.reading.reader import read_stream
from dscli.runtime.dataclasses import replace
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Reporter, Settings
from dscli.runtime.urls import is_url
from dscli.schema.paths import leaves
from dscli.storage.base import Entry
from dscli.storage.shard_names import shard_sets
from dscli.storage.source import Source
from dscli.storage.store import store_for
from dscli.stream.stream import Stream

_JOINABLE = (None, "gzip")
"""Other programs stop reading after the first member of any other compression."""


class _Listener(Reporter):
    """The user did not ask for this read, so it says nothing. A warning may tell of a loss."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def note(self, message: str) -> None:
        pass


class Stored:
    """Making one only looks at names. Its files are opened when they are asked about."""

    def __init__(
        self, name: str, shards: list[Entry], format: Format, told: str, settings: Settings
    ) -> None:
        """`told` is the format as --from spells it."""
        file = store_for(name).stat(name)
        sets = list(shard_sets(entry.path for entry in shards))
        if len(found := [*map(str, sets), *([name] if file else [])]) > 1:
            cause = f"both {found[0]} and {found[1]} exist, so --append cannot tell which to add to"
            raise UsageError(f"{cause}; move one away")
        if file and file.kind != "file":
            raise UsageError(
                "--append adds to a file or a set of shards, and this is neither", file=name
            )
        self.name, self.is_set = name, bool(sets)
        self.entries = [file] if file else in_natural_order(shards)
        self.sidecar = sidecar_entry(sidecar_path(self.entries[0].path)) if self.entries else None
        if self.sidecar and not settings.sidecar:
            cause = "--append must keep this up to date, so it cannot go with --no-sidecar"
            raise UsageError(cause, file=self.sidecar.path)
        self.listener = _Listener()
        self._format, self._input = format, next(iter(found), "")
        self._options = ReadOptions(format=told)
        self._settings = replace(settings, strict=False, float32=False, reporter=self.listener)

    @property
    def version(self) -> Hashable:
        return tuple(self.entries), self.sidecar

    @cached_property
    def stream(self) -> Stream | None:
        """None if there is neither a record nor a type to keep."""
        if self.entries:
            self._require_own_metadata()
        if not self.sidecar and not any(entry.size for entry in self.entries):
            return None
        self._require_format()
        stream = read_stream([self._input], ReadConfig(), self._options, self._settings)
        has_records = any(map(len, stream.head(1)))
        return stream if has_records or stream.schema.is_bare or stream.schema.fields else None

    def as_spelled(self) -> Stream:
        """The same records. Numbers that a sidecar declares keep the digits that the file has."""
        assert self.stream
        floats = {
            path: "float64" for path, leaf in leaves(self.stream.schema) if str(leaf) == "float64"
        }
        if not (floats and self._format.takes_any_text):
            return self.stream
        options = replace(self._options, cast_later=floats)
        return read_stream([self._input], ReadConfig(), options, self._settings)

    def _require_own_metadata(self) -> None:
        folder, name = os.path.split(self.entries[0].path)
        listed = store_for(self.name).list(folder or ".")
        search = Search(ReadOptions(every_split=True), self._settings, lambda fault: None)
        for layout in filter(lambda layout: layout.marker, LAYOUTS):
            slices: list[FileSlice] = []
            with suppress(DscliError):
                slices = layout.find(folder or ".", listed, search) or []
            for file in (each.file for each in slices):
                if file.declared and os.path.basename(file.entry.path) == name:
                    cause = (
                        f"it belongs to {layout.title}, and {file.declared.by} would no longer "
                        "fit it; append to a TFDS split with --tfds NAME -o FOLDER"
                    )
                    raise UsageError(cause, file=self.entries[0].path)

    def _require_format(self) -> None:
        entry = self.entries[0]
        head = Source(entry, self._settings).head(16)
        if self._format.detect(head, True) < Evidence.SURE:
            for other in FORMATS.values():
                if head and other.detect(head, False) == Evidence.SURE:
                    cause = f"it holds {other.title}, not {self._format.title}; say so with --to"
                    raise UsageError(cause, file=entry.path)

    @cached_property
    def first(self) -> OpenFile:
        """The first file that tells what they all hold."""
        slices = locate([self._input], self._options, self._settings)
        for each in slices:
            if not (opened := open_file(each.file, self._options, self._settings)).header.is_empty:
                break
        if form := self._format.foreign_form(opened.header):
            cause = f"it is {form}, which dscli does not write; convert it with concat first"
            raise UsageError(cause, file=opened.source.name)
        return opened

    @property
    def declared(self) -> FileMetadata | None:
        return self.first.file.declared

    @cached_property
    def grows(self) -> bool:
        """New records can go at the end of its one file."""
        if self.is_set or not self.stream or not self._format.grows or is_url(self.name):
            return False
        source = self.first.source
        # Through a hard link, a snapshot or a cache would grow too.
        if source.compression not in _JOINABLE or os.stat(self.name).st_nlink > 1:
            return False
        return not self._format.is_text or _last_byte(source) == b"\n"

    @property
    def is_rewritten(self) -> bool:
        return bool(self.stream) and not self.is_set and not self.grows

    def files(self, *, counted: bool) -> list[WrittenFile]:
        """The file that grows is read whole, since damage at its end would hide what follows."""
        assert self.stream
        files = []
        for each in locate([self._input], self._options, self._settings):
            declared, records, checksum = each.file.declared, 0, None
            if declared:
                records, checksum = declared.count, declared.first_checksum
            if self.grows or (counted and not declared):
                opened = open_file(each.file, self._options, self._settings)
                records, checksum = self._count(each.filename), opened.header.first_checksum
            files.append(WrittenFile(each.filename, records, 0, checksum))
        return files

    def _count(self, path: str) -> int:
        stream = read_stream([path], ReadConfig(), self._options, self._settings)
        if stream.count is not None and (self._format.as_bytes or not self.grows):
            return stream.count
        with stream.open() as batches:
            return sum(map(len, batches))


def _last_byte(source: Source) -> bytes:
    if source.compression:
        return b"".join(deque(source.chunks(), 1))[-1:]
    with open(source.entry.path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read()
