"""Opens a run of small files, each of which would cost far more to detect than to read."""

from collections.abc import Iterable, Iterator

from dscli.formats.base import Format
from dscli.formats.registry import FORMATS
from dscli.layouts.slices import DataFile
from dscli.reading.input_types import InputType
from dscli.reading.opening import OpenFile, open_file
from dscli.runtime.origins import SourceName, source_number
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.store import read_whole
from dscli.stream.stream import InputFile

_SMALL_BYTES = 1 << 15


def is_small(entry: Entry) -> bool:
    """Whether handing it to a thread takes longer than reading it."""
    return entry.kind == "file" and (entry.size or 0) <= _SMALL_BYTES and not is_url(entry.path)


def open_in_turn(
    files: Iterable[DataFile], options: ReadOptions, settings: Settings
) -> Iterator[OpenFile]:
    """What `open_file` gives for each."""
    claimers = [each for each in FORMATS.values() if type(each).claims is not Format.claims]
    model = None
    for file in files:
        if model and is_small(file.entry) and (opened := _open_like(model, file, claimers)):
            yield opened
            continue
        yield (opened := open_file(file, options, settings))
        is_plain = not opened.source.compression and not opened.header.is_empty
        can_tell = type(opened.format).describe_like is not Format.describe_like
        model = opened if is_plain and can_tell else None


def _open_like(model: OpenFile, file: DataFile, claimers: list[Format]) -> OpenFile | None:
    source, format, declared = (
        Source(file.entry, model.source.settings),
        model.format,
        file.declared,
    )
    if _told(file) != _told(model.file) or (file.entry.size or 0) > source.settings.max_record_size:
        return None
    for claimer in claimers:
        if claimer.claims(source, False):
            return None
    if not (header := format.describe_like(model.header, read_whole(file.entry))):
        return None
    sidecar = declared.by if declared and declared.is_sidecar else None
    if declared and sidecar and declared.first_checksum not in (None, header.first_checksum):
        return None
    source.resumes = format.resumes
    number = source_number(SourceName(source.name, format.unit, sidecar))
    info = InputFile(source.name, model.info.format, None, file.entry.size, number)
    return OpenFile(file, source, format, header, info, model.convert, model.cast)


def input_types(opened: Iterable[OpenFile]) -> Iterator[InputType]:
    """The type of each. Neighbours of one type share the first one's."""
    last: tuple[object, ...] = ()
    for each in opened:
        header = each.content
        if (key := (header.codec, header.schema, each.file.name, header.is_empty)) != last:
            last, kind = key, each.input_type()
        yield kind


def _told(file: DataFile) -> tuple[object, ...]:
    """All that decides how it is opened, but for its content."""
    declared = file.declared and (file.declared.variant, file.declared.schema, file.declared.by)
    return file.name, file.member, file.format, file.add_columns is None, declared
