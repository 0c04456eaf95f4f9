"""What stands under an output's name before an append: a file, a set of shards, or nothing."""

import os
import re
import sys
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from dscli.formats.base import Evidence, Format
from dscli.formats.csv import Csv
from dscli.formats.registry import FORMATS
from dscli.layouts.destination import OutdatedError, WrittenFile
from dscli.layouts.files.sidecar import sidecar_entry, sidecar_path
from dscli.layouts.registry import LAYOUTS
from dscli.layouts.search import Search
from dscli.layouts.slices import FileMetadata, FileSlice, in_natural_order
from dscli.nodes.stream import Stream
from dscli.reading.config import ReadConfig
from dscli.reading.locate import locate
from dscli.reading.opening import OpenFile, open_file
from dscli.reading.reader import read_stream
from dscli.reading.together import surveyed
from dscli.runtime.errors import DscliError, TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Reporter, Settings
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry, Output
from dscli.storage.shard_names import shard_sets
from dscli.storage.source import ChunkFile, Source
from dscli.storage.store import store_for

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
        self.format, self._input = format, next(iter(found), "")
        self._options = ReadOptions(format=told)
        self.settings = replace(settings, strict=False, float32=False, reporter=self.listener)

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
        if self._options.format == self.format.name and self.format.as_bytes:
            cause = "a raw file does not say what it holds; name its dtype, as in --to raw:uint16"
            raise UsageError(cause, file=self.entries[0].path)
        stream = read_stream([self._input], ReadConfig(), self._options, self.settings)
        has_records = any(map(len, stream.head(1)))
        if not has_records and self.listener.warnings:
            raise self.cannot_keep(f"what it holds besides records ({self.listener.warnings[0]})")
        return stream if has_records or stream.schema.is_bare or stream.schema.fields else None

    def _require_own_metadata(self) -> None:
        folder, name = os.path.split(self.entries[0].path)
        listed = store_for(self.name).list(folder or ".")
        search = Search(ReadOptions(every_split=True), self.settings, lambda fault: None)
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
        head = Source(entry, self.settings).head(16)
        if self.format.detect(head, True) < Evidence.SURE:
            for other in FORMATS.values():
                if head and other.detect(head, False) == Evidence.SURE:
                    cause = f"it holds {other.title}, not {self.format.title}; say so with --to"
                    raise UsageError(cause, file=entry.path)

    @cached_property
    def first(self) -> OpenFile:
        """The first file that tells what they all hold."""
        slices = locate([self._input], self._options, self.settings)
        for each in slices:
            if not (opened := open_file(each.file, self._options, self.settings)).header.is_empty:
                break
        if form := self.format.foreign_form(opened.header):
            cause = f"it is {form}, which dscli does not write; convert it with concat first"
            raise UsageError(cause, file=opened.source.name)
        return opened

    @property
    def declared(self) -> FileMetadata | None:
        return self.first.file.declared

    def opened(self, declared: FileMetadata | None = None) -> list[OpenFile]:
        """Its files with their types, which may be those of another sidecar."""
        files = (each.file for each in locate([self._input], self._options, self.settings))
        files = (file._replace(declared=declared or file.declared) for file in files)
        opened = [open_file(file, self._options, self.settings) for file in files]
        return surveyed(opened, self._options, self.settings)

    @property
    def is_table(self) -> bool:
        return isinstance(self.format, Csv)

    @cached_property
    def grows(self) -> bool:
        """New records can go at the end of its one file. Otherwise that is replaced."""
        if self.is_set or not self.stream or is_url(self.name):
            return False
        # Through a hard link, a snapshot or a cache would grow too.
        is_alone = os.stat(self.name).st_nlink == 1
        can_grow = self.format.grows or self.is_table
        return can_grow and is_alone and self.first.source.compression in _JOINABLE

    @cached_property
    def is_rewritten(self) -> bool:
        """Its records are encoded again, ahead of the new ones. Otherwise its bytes stay."""
        if self.is_set or not self.stream or self.format.grows or self.is_table:
            return False
        if self.format.name in ("parquet", "arrow"):
            return _is_own_table(self.first)
        return self.format.name not in ("webdataset", "megatron")

    @cached_property
    def _tail(self) -> bytes:
        source = self.first.source
        if source.compression or not source.entry.seekable:
            return b"".join(deque(source.chunks(), 2))[-2:]
        with source.open() as file:
            file.seek(max(0, (source.entry.size or 0) - 2))
            return file.read()

    @property
    def ends_midline(self) -> bool:
        if self.is_set or not self.stream or not self.format.is_text:
            return False
        return not self._tail.endswith((b"\n", b"\r") if self.is_table else b"\n")

    @cached_property
    def line_end(self) -> bytes:
        """That of a table's last row, or of its first if the last has none."""
        if not self.is_table:
            return b"\n"
        text = self.first.source.head(1 << 16) if self.ends_midline else self._tail
        found = re.search(rb"\r\n|\n|\r" if self.ends_midline else rb"(\r\n|\n|\r)\Z", text)
        return found[0] if found else b"\r\n"

    def copy_to(self, output: Output, size: int | None = None) -> int:
        """The start of its one file, or all, without its compression. Gives how much that was."""
        file = ChunkFile(self.first.source.chunks())
        for view in file.views(sys.maxsize if size is None else size):
            output.write(view)
        return file.offset

    def cannot_keep(self, what: str) -> TypeConflictError:
        cause = (
            f"--append cannot keep {what}; write the new records to a file of their own, "
            "or the old and the new to another name with concat"
        )
        return TypeConflictError(cause, file=self.name)

    def files(self, *, counted: bool) -> list[WrittenFile]:
        """A file that is continued is read whole, since damage would hide what follows it."""
        assert self.stream
        files = []
        for each in locate([self._input], self._options, self.settings):
            declared, records, checksum = each.file.declared, 0, None
            if declared:
                records, checksum = declared.count, declared.first_checksum
            if not self.is_set or self.format.as_bytes or (counted and not declared):
                opened = open_file(each.file, self._options, self.settings)
                records, checksum = self._count(each.filename), opened.header.first_checksum
            files.append(WrittenFile(each.filename, records, 0, checksum))
        return files

    def _count(self, path: str) -> int:
        stream = None if self.is_set else self.stream
        stream = stream or read_stream([path], ReadConfig(), self._options, self.settings)
        if stream.count is not None and (self.format.as_bytes or self.is_set):
            return stream.count
        with stream.open() as batches:
            return sum(map(len, batches))


@contextmanager
def reading(stored: Stored) -> Iterator[None]:
    """Another run's commit may be the cause of what goes wrong, which only the lock can tell."""
    try:
        with translate_errors():
            yield
    except DscliError as error:
        raise OutdatedError.of(stored.name) from error


def _is_own_table(file: OpenFile) -> bool:
    """Whether a Parquet or Arrow file holds nothing that dscli would not write again."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from dscli.formats.arrow.ipc import is_file

    with file.source.open() as opened:
        if file.format.name == "arrow":
            open_ipc = pa.ipc.open_file if is_file(file.source) else pa.ipc.open_stream
            tags, codec = open_ipc(opened).schema.metadata, "SNAPPY"
        else:
            stored = pq.read_metadata(opened)
            has_pages = stored.num_row_groups and stored.num_columns
            tags = stored.metadata
            codec = stored.row_group(0).column(0).compression if has_pages else "SNAPPY"
    return codec == "SNAPPY" and set(tags or ()) - {b"huggingface", b"ARROW:schema"} == {b"dscli"}
