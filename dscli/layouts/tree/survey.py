"""What the paths in a folder tell: its records, their folders, and metadata files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice

from dscli.batch.batches import packed
from dscli.formats.base import OpenOptions, ReadContext
from dscli.formats.detection import identify
from dscli.formats.images import kind_of_name
from dscli.formats.registry import own_options
from dscli.layouts.files.names import data_files, is_boilerplate
from dscli.layouts.search import Search
from dscli.layouts.slices import natural_key
from dscli.layouts.tree.names import as_text, is_metadata, is_named_as_data
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.storage.base import Entry
from dscli.storage.source import Source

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
        self.folders: dict[str, bool] = {}
        """Those that hold records, with their last slash, and whether any is no boilerplate."""
        self.metadata: list[str] = []
        self.others, self.misencoded = Tally(), Tally()

    def records_among(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if self._only_images and not kind_of_name(path):
                self._set_aside(path)
                continue
            cut = path.rfind("/") + 1
            if not self.folders.get(folder := path[:cut]):
                self.folders[folder] = self._only_images or not is_boilerplate(path[cut:])
            if as_text(path) != path:
                self.misencoded.add(path)
            yield path

    def places(self) -> list[tuple[str, ...]]:
        """The folders that say what is a split or a class, as their names from the top."""
        paths = sorted((path for path, counts in self.folders.items() if counts), key=natural_key)
        return [tuple(path.split("/")[:-1]) for path in paths]

    def _set_aside(self, path: str) -> None:
        if is_metadata(path):
            self.metadata.append(path)
        elif self._is_guess and is_named_as_data(path):
            raise HoldsData
        elif not is_boilerplate(path.rpartition("/")[2]):
            self.others.add(path)


def holds_data(listed: Sequence[Entry], search: Search) -> bool:
    """Whether data files stand directly in a folder, other than the metadata of images."""
    files = [entry for entry in data_files(listed) if not is_metadata(entry.path)]
    if any(is_named_as_data(entry.path) for entry in files):
        return True
    if not files or any(kind_of_name(entry.path) for entry in files):
        return False
    return all(_has_records(entry, search.settings) for entry in files[:_TRIED_FILES])


def _has_records(entry: Entry, settings: Settings) -> bool:
    """Formats are found by content, so labels.txt may be JSONL, or a list of words."""
    with suppress(DscliError), translate_errors():
        source = Source(entry, settings)
        format = identify(source, None)
        header = format.describe(source, OpenOptions(own=own_options(format, {}, writing=False)))
        with closing(packed(format.read(ReadContext(source, header, 0)))) as batches:
            return bool(list(islice(batches, 2)))
    return False
