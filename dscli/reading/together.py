"""What the inputs of a command decide together, also where they are read apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from dscli.formats.base import Format
from dscli.formats.registry import FORMATS, require_options_used
from dscli.layouts.slices import DataFile
from dscli.reading.locate import locate
from dscli.reading.opening import OpenFile, format_and_variant, open_file
from dscli.runtime.errors import DscliError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.storage.source import Source


def _beside(options: ReadOptions, settings: Settings) -> list[DataFile]:
    quiet = replace(settings, strict=False), lambda fault: None  # their own reads will tell
    every = replace(options, split=None, even_split=None, every_split=True)
    return [each.file for each in locate(options.beside, every, *quiet)]


def surveyed(
    opened: Sequence[OpenFile], options: ReadOptions, settings: Settings
) -> list[OpenFile]:
    """The files, once the formats that type all their inputs together have done so."""
    every = list(opened)
    if options.beside and any(each.header.survey for each in opened):
        for file in _beside(options, settings):
            with suppress(DscliError):  # its own read will tell
                if file.entry.kind != "pipe":
                    every.append(open_file(file, options, settings))
    groups = defaultdict(list)
    for at, each in enumerate(every):
        if each.header.survey:
            groups[each.header.survey, each.file.name].append(at)
    for (survey, _), group in groups.items():
        headers = survey([every[at].header for at in group], options.streamed)
        for at, header in zip(group, headers, strict=True):
            every[at] = every[at]._replace(header=header)
    return every[: len(opened)]


def require_formats(opened: Iterable[OpenFile], options: ReadOptions, settings: Settings) -> None:
    """Refuses a format's own option if no input has that format."""

    def formats() -> Iterator[Format]:
        yield from (each.format for each in opened)
        for file in _beside(options, settings):
            if file.entry.kind == "pipe":  # only its own read may look, and that will decide
                yield from FORMATS.values()
            else:
                yield format_and_variant(file, Source(file.entry, settings), options)[0]

    require_options_used(options.format_options, formats(), writing=False)
