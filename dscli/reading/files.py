"""Opens one file: finds what it holds, and reads a piece of it against what was declared."""

from contextlib import closing
from dataclasses import dataclass
from typing import NoReturn

from dscli.formats.base import FileHeader, Format, OpenOptions, ReadContext
from dscli.formats.registry import FORMATS, identify, parse_format
from dscli.reading.slices import DataFile, FileMetadata, FileSlice
from dscli.runtime.errors import ExpectationError, UsageError
from dscli.runtime.origins import SourceName, sidecar_advice, source_number
from dscli.runtime.settings import Settings
from dscli.storage.source import Source
from dscli.stream.stream import Batches, InputFile, limited, skipping


@dataclass(frozen=True)
class OpenFile:
    source: Source
    format: Format
    content: FileHeader
    info: InputFile
    declared: FileMetadata | None

    def count_of(self, piece: FileSlice, check: bool) -> int | None:
        """The number of records in a piece, if any other number would be an error."""
        return piece.take if self.declared and check else self.content.count

    def read(
        self, piece: FileSlice, chunk_size: int, *, keep: bool, check: bool, capped: bool
    ) -> Batches:
        """Without the `check`, a piece runs to its file's real end unless it is `capped`."""
        reading = ReadContext(self.source, self.content, self.info.source, chunk_size, keep)
        with closing(self.format.read(reading)) as whole:
            batches = self._checked(whole, self.declared) if self.declared and check else whole
            if piece.skip:
                batches = skipping(batches, piece.skip)
            if piece.take is not None and (piece.ends_early or (capped and not check)):
                batches = limited(batches, piece.take)
            yield from batches

    def _checked(self, batches: Batches, declared: FileMetadata) -> Batches:
        found = 0
        for rows in batches:
            if found < declared.count:
                yield rows[: declared.count - found]
            found += len(rows)
        if found != declared.count:
            self._misfit(declared, f"it holds {found} records, but {declared.count} are declared")

    def _misfit(self, declared: FileMetadata, problem: str) -> NoReturn:
        if declared.is_sidecar:
            raise ExpectationError(
                f"{problem}: {sidecar_advice(declared.by)}", file=self.source.name
            )
        cause = f"{problem} in {declared.by}; --no-assert-cardinality reads it anyway"
        raise ExpectationError(cause, file=self.source.name)

    def require_declared_start(self) -> None:
        declared, first = self.declared, self.content.first_checksum
        if declared and declared.is_sidecar and declared.message:
            is_tfrecord = self.info.format.startswith("tfrecord")
            if not is_tfrecord or (
                None not in (first, declared.first_checksum) and first != declared.first_checksum
            ):
                self._misfit(declared, "its first record is not the one that was written")


def open_file(file: DataFile, told: str | None, settings: Settings) -> OpenFile:
    source, declared = Source(file.entry, settings), file.declared
    entry, variant = parse_format(told, "--from") if told else (None, "")
    entry = identify(source, entry)
    if file.member is not None and entry != FORMATS["npz"]:
        raise UsageError(f"only an NPZ has members such as :{file.member}", file=source.name)
    if declared and entry == FORMATS["tfrecord"]:
        variant = variant or declared.message
    format_module = entry.load()
    content = format_module.describe(
        source, OpenOptions(variant, file.member, declared.schema if declared else None)
    )
    sidecar = declared.by if declared and declared.is_sidecar else None
    number = source_number(SourceName(source.name, entry.unit, sidecar))
    name = f"{entry.name}:{content.variant}" if content.variant else entry.name
    info = InputFile(source.name, name, source.compression, file.entry.size, number)
    opened = OpenFile(source, format_module, content, info, declared)
    opened.require_declared_start()
    return opened
