"""Folders that Hugging Face's `save_to_disk` wrote, of one dataset or a dict of them."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.formats.base import FileHeader, Format, OpenOptions, ReadContext
from dscli.layouts.base import Layout
from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileSlice
from dscli.layouts.splits import chosen_files
from dscli.runtime.errors import MALFORMED, DataError, StorageError
from dscli.runtime.urls import shown
from dscli.schema.types import LOOSE
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.store import read_named, store_for

_STATE, _DICT = "state.json", "dataset_dict.json"


class SavedDataset(Layout):
    title = "a Hugging Face folder"
    marker = f"a {_DICT}"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        names = {os.path.basename(entry.path) for entry in listed}
        has_data = "dataset_info.json" in names or any(name.endswith(".arrow") for name in names)
        if _DICT in names:
            with _parsed(os.path.join(folder, _DICT)) as plain:
                splits = {name: os.path.join(folder, _plain_name(name)) for name in plain["splits"]}
        elif _STATE in names and has_data:
            with _parsed(os.path.join(folder, _STATE)) as state:
                splits = {str(state.get("_split") or "train").partition("[")[0]: folder}
        else:
            return None
        return _slices(folder, splits, search)

    def has_splits(self, folder: str) -> bool:
        return bool(store_for(folder).stat(os.path.join(folder, _DICT)))


def _slices(folder: str, folders: Mapping[str, str], search: Search) -> list[FileSlice]:
    """Given the folder of each split. Cache files beside the listed ones are not its data."""
    files: dict[str, list[FileSlice]] = {}

    def files_of(split: str) -> list[FileSlice]:
        return files.setdefault(split, list(map(FileSlice, _files(folders[split], search))))

    slices = chosen_files(folders, files_of, folder, search.options.split, search)
    if any(files.values()):
        return slices
    search.add_split_files([path := shown(folder)])
    return [FileSlice(DataFile(Entry(path, "folder"), format=_NoRecords()))]


class _NoRecords(Format):
    """A split without rows is saved without files."""

    name = "arrow"

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        return FileHeader(VALUES, LOOSE, records=0, is_empty=True)

    def read(self, context: ReadContext) -> Batches:
        yield from ()


def _files(folder: str, search: Search) -> list[DataFile]:
    path = os.path.join(folder, _STATE)
    with _parsed(path) as state:
        names = [_plain_name(file["filename"]) for file in state["_data_files"]]
        if state.get("_indices_data_files") or state.get("_indices_files"):
            cause = "an old version of datasets saved it with an index of rows; save it again"
            raise DataError(cause, file=path)
    entries = [store_for(folder).stat(os.path.join(folder, name)) for name in names]
    if None in entries:
        present = [number for number, entry in enumerate(entries) if entry]
        search.gap(os.path.join(folder, names[entries.index(None)]), present, len(names))
        if not present:
            raise StorageError("every file that it lists is missing", file=path)
    return [DataFile(entry) for entry in entries if entry]


def _plain_name(name: str) -> str:
    if "/" in name or name in ("", ".", ".."):
        raise ValueError(f"{name!r} is no name within its folder")
    return name


@contextmanager
def _parsed(path: str) -> Iterator[Any]:
    try:
        yield json.loads(read_named(path))
    except MALFORMED as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"damaged Hugging Face metadata: {detail}", file=path) from None
