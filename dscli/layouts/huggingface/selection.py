"""The files that a saved dataset lists. Cache files beside them are not its data."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dscli.formats.base import OpenOptions, ReadContext
from dscli.formats.registry import FORMATS
from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice
from dscli.layouts.splits import chosen_spans
from dscli.runtime.errors import MALFORMED, DataError, StorageError
from dscli.runtime.origins import translate_errors
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.store import read_named, store_for

_STATE, _DICT = "state.json", "dataset_dict.json"


def saved_slices(folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
    names, options = {os.path.basename(entry.path) for entry in listed}, search.options
    if _DICT in names:
        with _parsed(os.path.join(folder, _DICT)) as plain:
            folders = {name: os.path.join(folder, _plain_name(name)) for name in plain["splits"]}
    elif "dataset_info.json" in names or any(name.endswith(".arrow") for name in names):
        with _parsed(os.path.join(folder, _STATE)) as state:
            folders = {str(state.get("_split") or "train").partition("[")[0]: folder}
    else:
        return None
    # The folder declares no counts, so they are found only if a part of a split is asked for.
    if options.even_split or "[" in (options.split or ""):
        slices = _parts(folders, folder, search)
    else:
        spans = chosen_spans(dict.fromkeys(folders, ()), folder, options)
        entries = (entry for span in spans for entry in _files(folders[span.split], search))
        slices = [FileSlice(DataFile(entry)) for entry in entries]
        if not slices:
            raise StorageError("the saved dataset has no data files", file=folder)
    search.add_split_files(each.filename for each in slices)
    return slices


def _parts(folders: dict[str, str], folder: str, search: Search) -> list[FileSlice]:
    spec = search.options.split or "all"
    files = {
        name: [_counted(entry, search) for entry in _files(path, search)]
        if name in spec or "all" in spec
        else []
        for name, path in folders.items()
    }
    lengths = {name: [count for _, count in counted] for name, counted in files.items()}
    return [
        FileSlice(files[span.split][number][0], skip, take)
        for span in chosen_spans(lengths, folder, search.options)
        for number, skip, take in span.shard_runs(lengths[span.split])
    ]


def _counted(entry: Entry, search: Search) -> tuple[DataFile, int]:
    format, source = FORMATS["arrow"], Source(entry, search.settings)
    with translate_errors():
        header = format.describe(source, OpenOptions())
        count = sum(map(len, format.read(ReadContext(source, header, 0))))
    return DataFile(entry, declared=FileMetadata(entry.path, False, count)), count


def _files(folder: str, search: Search) -> list[Entry]:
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
    return list(filter(None, entries))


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
