"""Opens one file: finds what it holds, and reads a slice of it against what was declared."""

from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from dscli.batch.batches import Batches, MixedBatches, limited, packed, rows_before_error, skipping
from dscli.batch.columns import Batch, as_rows
from dscli.batch.pushdown import EVERYTHING, Pushdown
from dscli.formats.base import FileHeader, Format, OpenOptions, ReadContext
from dscli.formats.damage import Damage, OnDamage
from dscli.formats.detection import identify
from dscli.formats.registry import FORMATS, own_options, parse_format, titles
from dscli.kernel import IDENTITY, Converter
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice
from dscli.nodes.inputs import InputFile
from dscli.reading.guards import held_to_count, miscount, unchanged
from dscli.reading.input_types import InputType, UnifiedInputs, reshapes
from dscli.reading.schema_file import load_schema
from dscli.runtime.errors import DataError, TypeConflictError, UsageError
from dscli.runtime.fault_policy import OnFault
from dscli.runtime.origins import SourceName, reading_input, source_number, translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import BATCH_BYTES, Reporter, Settings
from dscli.schema.paths import lies_under
from dscli.schema.types import BARE_NAME, Type, parse_type, tensor
from dscli.storage.decompress_damaged import DamagedSource
from dscli.storage.revisions import revision_of
from dscli.storage.source import Source

ANYWAY = "; --no-assert-cardinality reads it anyway"


class OpenFile(NamedTuple):
    file: DataFile
    source: Source
    format: Format
    header: FileHeader
    info: InputFile
    convert: Converter = IDENTITY
    """From the file's rows to the stream's."""
    cast: Mapping[str, Type] = {}
    keeps_fields: bool = False
    """`convert` only decodes, and adds what a folder names, so it takes any of the fields."""

    def unified(self, types: UnifiedInputs, options: ReadOptions) -> "OpenFile":
        """As one of several inputs that differ."""
        kind = self.input_type()
        is_same = kind.schema == types.schema and not (kind.name or reshapes(options))
        return self._replace(convert=types.converter(kind), keeps_fields=is_same)

    def allowed(self, pushdown: Pushdown) -> Pushdown:
        """It speaks of the stream's fields, which may not be the file's."""
        return pushdown if self.convert is IDENTITY or self.keeps_fields else EVERYTHING

    def converted(self, batches: Iterable[Batch]) -> MixedBatches:
        if self.convert is IDENTITY:
            yield from filter(None, batches)
        else:
            for batch in batches:
                yield from rows_before_error(self.convert, as_rows(batch))

    @property
    def content(self) -> FileHeader:
        """The header, with any columns that its folder adds."""
        add = self.file.add_columns
        return add(self.header, self.cast) if add else self.header

    def input_type(self, past_damage: bool = False) -> InputType:
        def sample() -> Batches:
            if past_damage:
                return self.salvage(lambda damage: None, keep=True)
            return packed(self.read(FileSlice(self.file), 1 << 16, keep=True))

        content = self.content
        codec, schema, is_empty = content.codec, content.schema, content.is_empty
        return InputType(codec, schema, self.file.name, is_empty, self.source.name, sample)

    def count_of(self, wanted: FileSlice, check: bool) -> int | None:
        """The number of records in a slice, if any other number would be an error."""
        return wanted.take if self.file.declared and check else self.header.records

    def read(
        self,
        wanted: FileSlice,
        chunk_size: int,
        *,
        keep: bool = False,
        check: bool = False,
        capped: bool = False,
        room: int = 0,
        pushdown: Pushdown = EVERYTHING,
    ) -> MixedBatches:
        """Without the `check`, a slice runs to its file's real end unless it is `capped`."""
        declared, records = self.file.declared, self.header.records
        # Positions and counts are of all the records.
        is_whole = not wanted.skip and {wanted.take, declared and declared.count} <= {None, records}
        skips = is_whole and self.format.takes_predicates
        pushdown = self.allowed(pushdown if skips else Pushdown(pushdown.fields))
        number = self.info.source
        context = ReadContext(
            self.source, self.header, number, chunk_size, keep, room=room, pushdown=pushdown
        )
        rest = range(wanted.skip, declared.count if declared else 0)
        if declared and (part := self.format.read_part(context, rest[: wanted.take])):
            with reading_input(), closing(part):
                yield from self.converted(part)
            return
        whole = self.format.read(context)
        if records is not None and not skips:
            whole = held_to_count(whole, records, self.source.name)
        guard = unchanged(self.file.entry) if self.format.opens_by_name else nullcontext()
        with reading_input(), guard, closing(whole):
            batches = self._checked(whole, declared) if declared and check and not skips else whole
            if wanted.skip:
                batches = skipping(batches, wanted.skip)
            if wanted.take is not None and (wanted.ends_early or (capped and not check)):
                batches = limited(batches, wanted.take)
            yield from self.converted(batches)

    def salvage(self, lost: OnDamage, *, keep: bool) -> Batches:
        """The sound rows, going on after damage wherever the format allows it."""
        context = ReadContext(self.source, self.header, self.info.source, keep=keep)
        is_sound = True

        def noted(damage: Damage) -> None:
            nonlocal is_sound
            is_sound = False
            lost(damage)

        found = 0
        with unchanged(self.file.entry), closing(self.format.salvage(context, noted)) as batches:
            for rows in batches:
                found += len(rows)
                yield rows
        if is_sound and self.header.records is not None and found != self.header.records:
            lost(Damage(miscount(self.source.name, self.header.records, found)))

    def _checked(self, batches: MixedBatches, declared: FileMetadata) -> MixedBatches:
        found = 0
        for rows in batches:
            if found < declared.count:
                yield rows[: declared.count - found]
            found += len(rows)
        declared.require_count(self.source.name, found, advice=ANYWAY)


def open_file(
    file: DataFile,
    options: ReadOptions,
    settings: Settings,
    on_fault: OnFault = None,
    *,
    repairing: bool = False,
) -> OpenFile:
    """With `on_fault`, a file that is not the one that was declared is read without metadata."""
    source, declared = Source(file.entry, settings), file.declared
    if repairing:
        source = DamagedSource(file.entry, settings)
    format, variant = format_and_variant(file, source, options)
    if file.member is not None and not format.has_members:
        kinds = titles((each for each in FORMATS.values() if each.has_members), "or")
        raise UsageError(f"only an {kinds} has members such as :{file.member}", file=source.name)
    if repairing and not format.salvageable:
        kinds = titles((each for each in FORMATS.values() if each.salvageable), "and")
        raise UsageError(f"repair reads {kinds}, not {format.name}", file=source.name)
    source.resumes = format.resumes
    if declared and declared.variant in format.variants:
        variant = variant or declared.variant
    schema = declared.schema if declared else None
    own = own_options(format, options.format_options, writing=False)
    past_damage = repairing or on_fault is not None
    wanted = _wanted(file, options)
    cast = _cast(file, options) if format.takes_any_text or file.add_columns else {}
    asked = OpenOptions(variant, file.member, schema, past_damage, own, wanted, cast)
    with unchanged(file.entry):
        header = _describe(format, source, asked)
    sidecar = declared.by if declared and declared.is_sidecar else None
    if sidecar and declared and not _starts_as_declared(format, header, declared):
        misfit = declared.misfit(source.name, "its first record is not the one that was written")
        if not on_fault:
            raise misfit
        on_fault(misfit)
        return open_file(file._replace(declared=None), options, settings, on_fault)
    number = source_number(SourceName(source.name, format.unit, sidecar))
    name = f"{format.name}:{header.variant}" if header.variant else format.name
    size, revision = file.entry.size, revision_of(file.entry)
    info = InputFile(source.name, name, source.compression, size, number, revision)
    return OpenFile(file, source, format, header, info, cast=cast)


def _wanted(file: DataFile, options: ReadOptions) -> tuple[str, ...] | None:
    """The fields to read, as the file names them."""
    if not (name := file.name) or not options.fields:
        return tuple(options.fields) or None
    if any(path == name or lies_under(name, path) for path in options.fields):
        return None
    return tuple(path[len(name) + 1 :] for path in options.fields if lies_under(path, name))


def _cast(file: DataFile, options: ReadOptions) -> dict[str, Type]:
    """The types that --schema and --cast give to fields, as the file names them."""
    types = {}
    if options.schema:
        types = dict(load_schema(options.schema).as_record().fields)
        types = dict(types[file.name].as_record().fields) if file.name in types else types
    for path, text in {**options.cast_later, **options.cast}.items():
        leaf, shape = parse_type(text)
        if not file.name or path == file.name or lies_under(path, file.name):
            name = (path[len(file.name) + 1 :] or BARE_NAME) if file.name else path
            types[name] = tensor(leaf, shape or ())
    return types


def _describe(format: Format, source: Source, options: OpenOptions) -> FileHeader:
    if options.past_damage and options.fields is not None:
        # `check` verifies, and a lock hashes, the whole of a file that can be read whole.
        with suppress(DataError, TypeConflictError):
            return format.describe(source, options._replace(fields=None))
    return format.describe(source, options)


def format_and_variant(file: DataFile, source: Source, options: ReadOptions) -> tuple[Format, str]:
    if file.format:
        return file.format, ""
    told, variant = parse_format(options.format, "--from") if options.format else (None, "")
    is_declared = bool(file.declared and file.declared.schema)
    return identify(source, told, is_declared or bool(options.format_options)), variant


def _starts_as_declared(format: Format, header: FileHeader, declared: FileMetadata) -> bool:
    checksums = {header.first_checksum, declared.first_checksum} - {None}
    return declared.variant in ("", *format.variants) and len(checksums) < 2


def records_in(file: DataFile, options: ReadOptions, settings: Settings) -> int:
    """It reads the file, unless its header tells."""
    opened = open_file(file, options, replace(settings, reporter=_Silent(), strict=False))
    if (header := opened.header).survey:
        opened = opened._replace(header=header.survey([header], False)[0])
    if opened.header.records is not None:
        return opened.header.records
    with translate_errors():
        return sum(map(len, opened.read(FileSlice(file), BATCH_BYTES)))


class _Silent(Reporter):
    """The read that follows will tell."""

    def warn(self, message: str) -> None:
        return

    note = warn
