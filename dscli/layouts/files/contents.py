"""Sorts all that lies below a folder into data files, other files, and what does not count."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from dscli.formats.images import kind_of_name
from dscli.formats.registry import format_of_name
from dscli.layouts.files.names import data_files, is_boilerplate, is_code, is_description
from dscli.layouts.hive.names import keys_in
from dscli.layouts.lakehouse import refuse_table
from dscli.layouts.search import Search
from dscli.layouts.slices import natural_key
from dscli.layouts.split_names import words_in
from dscli.runtime.errors import StorageError
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url
from dscli.storage.base import PARALLEL_REQUESTS, Entry
from dscli.storage.compression import split_suffix
from dscli.storage.store import store_for

_ENOUGH_OTHERS = 1000
"""More of them than of data files, which tells that this is no folder of data files."""
_ASIDE = ("assets", "docs", "figures", "logs", "plots", "scripts")


class File(NamedTuple):
    entry: Entry
    folders: tuple[str, ...]
    """Between it and the folder that was named."""
    name: str

    @property
    def path(self) -> str:
        return "/".join((*self.folders, self.name))


class Contents(NamedTuple):
    data: list[File]
    """In natural order."""
    others: list[File]
    """Such as images, sounds, or the chunks of an array."""


def contents_of(folder: str, listed: Sequence[Entry], search: Search) -> Contents:
    data: list[File] = []
    others: list[File] = []
    for file in _files_below(folder, listed, search.layout_name.startswith("text")):
        if _is_data(file, search.layout_name):
            data.append(file)
        elif not any(name.lower() in _ASIDE for name in file.folders):
            others.append(file)
            if len(others) > len(data) + _ENOUGH_OTHERS and file.folders:
                break
    kept = set(_without_reports(data))
    data = [file for file in data if file in kept or search.is_locked(file.entry.path)]
    return Contents(sorted(data, key=lambda file: natural_key(file.entry.path)), others)


def _is_data(file: File, told: str) -> bool:
    """Formats are found by content, so where data is expected a file may have any name."""
    if kind_of_name(file.name):
        return False
    if not file.folders or format_of_name(file.name) or told.startswith("text"):
        return True
    place, suffix = "/".join(file.folders), os.path.splitext(split_suffix(file.name)[0])[1]
    return bool(keys_in(place) or (words_in(place) and (told or suffix in ("", ".bin"))))


def _without_reports(files: list[File]) -> list[File]:
    """Those that a program wrote about the data. Among JSON files, nothing tells one from data."""
    reports = {file for file in files if is_description(file.name)}
    rest = [file for file in files if file not in reports]
    if not (reports and rest) or any(file.name.lower().endswith(".json") for file in rest):
        return files
    # For each shard, img2dataset also writes a table of the downloads that it tried.
    shards = {file.path.removesuffix("_stats.json") for file in reports}
    stems = (re.sub(r"\.(tar|tfrecord)$", "", file.path) for file in rest)
    logs = {f"{stem}.parquet" for stem in stems if stem in shards}
    return [file for file in rest if file.path not in logs]


class _Folder(NamedTuple):
    path: str
    names: tuple[str, ...]
    above: tuple[Hashable, ...]


def _files_below(folder: str, listed: Sequence[Entry], as_text: bool) -> Iterator[File]:
    """The shallowest first."""
    store, threads = store_for(folder), PARALLEL_REQUESTS if is_url(folder) else 1

    def listing(each: _Folder) -> tuple[_Folder, Sequence[Entry]]:
        if store.identity(each.path) in each.above:
            raise StorageError("this link leads back to a folder above it", file=each.path)
        refuse_table(each.path, entries := store.list(each.path))
        return each, entries

    level = iter([(_Folder(folder, (), ()), listed)])
    while True:
        below = []
        for each, entries in level:
            for entry in _readable(entries, as_text):
                yield File(entry, each.names, os.path.basename(entry.path))
            above = (*each.above, store.identity(each.path))
            below += [
                _Folder(entry.path, (*each.names, os.path.basename(entry.path)), above)
                for entry in entries
                if entry.kind == "folder" and not is_private(os.path.basename(entry.path))
            ]
        if not below:
            return
        level = ordered_map(listing, below, threads, purpose="open")


def is_private(folder: str) -> bool:
    """Hidden, the system's, or unfinished work such as Spark's _temporary."""
    return (folder.startswith(("_", ".")) and not keys_in(folder)) or folder == "lost+found"


def _readable(listed: Sequence[Entry], as_text: bool) -> list[Entry]:
    files = data_files(listed)
    if not as_text:
        return [entry for entry in files if not is_code(entry.path)]
    named = ((os.path.basename(entry.path), entry) for entry in listed if entry.kind == "file")
    markdown = ((name, entry) for name, entry in named if re.fullmatch(r"(?is)[^_.].*\.md", name))
    return files + [entry for name, entry in markdown if not is_boilerplate(name)]
