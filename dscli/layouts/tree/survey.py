"""What the paths in a folder tell: its records, splits, classes and metadata files."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice

from dscli.formats.base import OpenOptions, ReadContext
from dscli.formats.detection import identify
from dscli.formats.images import kind_of_name
from dscli.formats.registry import format_of_name, own_options
from dscli.layouts.files.finding import data_files
from dscli.layouts.search import Search
from dscli.layouts.tree.names import as_text, is_metadata, is_named_as_data, is_skipped, is_split
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.tree import walk

_PEEKED_PATHS = 1000
_TRIED_FILES = 8


class HoldsData(Exception):
    """A data file lies among the images, so the folder is not plainly one of images."""


class Tally:
    """How many paths are of some kind, and the first of them by name."""

    def __init__(self) -> None:
        self.count, self.example = 0, ""

    def add(self, path: str) -> None:
        self.example = min(self.example, path) if self.count else path
        self.count += 1

    def __str__(self) -> str:
        return as_text(self.example) + f" and {self.count - 1} more" * (self.count > 1)


class Survey:
    def __init__(self, only_images: bool, is_guess: bool) -> None:
        self._only_images, self._is_guess = only_images, is_guess
        self.tops: Counter[str] = Counter()
        """The records below each top folder."""
        self.classes: set[str] = set()
        """The folders directly below those that are named as splits are."""
        self.unclassed: defaultdict[str, Tally] = defaultdict(Tally)
        """The records directly in each of those, and under "", in the folder itself."""
        self.metadata: list[str] = []
        self.others, self.misencoded = Tally(), Tally()

    def records_among(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if self._only_images and not kind_of_name(path):
                self._set_aside(path)
                continue
            top, *below = path.split("/", 2)
            if not below:
                self.unclassed[""].add(path)
            else:
                self.tops[top] += 1
                if is_split(top):
                    self.classes.add(below[0]) if below[1:] else self.unclassed[top].add(path)
            if as_text(path) != path:
                self.misencoded.add(path)
            yield path

    def _set_aside(self, path: str) -> None:
        if is_metadata(path):
            self.metadata.append(path)
        elif self._is_guess and is_named_as_data(path):
            raise HoldsData
        else:
            self.others.add(path)


def is_read_as_data(folder: str, listed: Sequence[Entry], search: Search) -> bool:
    """Whether the files that stand directly in it are its data, whatever lies below them."""
    if not (files := data_files(listed)):
        return False
    if not any(is_named_as_data(entry.path) for entry in files) and (
        any(kind_of_name(each.path) or each.path.lower().endswith(".csv") for each in files)
        or not all(_has_records(entry, search.settings) for entry in files[:_TRIED_FILES])
    ):
        return False
    # A look into a bucket lists all of it.
    is_worth_a_look = not is_url(folder) or any(is_metadata(entry.path) for entry in files)
    if is_worth_a_look and _has_images_below(folder, listed):
        what = os.path.basename(files[0].path) if len(files) == 1 else "its data files"
        search.note(f"{folder}: reading {what} alone; --from images reads the images below it")
    return True


def _has_images_below(folder: str, listed: Sequence[Entry]) -> bool:
    """A glance for the sake of a note, so nothing that it meets is an error."""
    if not any(kind_of_name(entry.path) for entry in listed):
        with suppress(DscliError, OSError), closing(walk(folder, is_skipped)) as paths:
            return any(map(kind_of_name, islice(paths, _PEEKED_PATHS)))
    return False


def _has_records(entry: Entry, settings: Settings) -> bool:
    """Formats are found by content, so labels.txt may be JSONL, or a list of words."""
    if format_of_name(entry.path):
        return True
    with suppress(DscliError), translate_errors():
        source = Source(entry, settings)
        format = identify(source, None)
        header = format.describe(source, OpenOptions(own=own_options(format, {}, writing=False)))
        with closing(format.read(ReadContext(source, header, 0))) as batches:
            return bool(list(islice(batches, 2)))
    return False
