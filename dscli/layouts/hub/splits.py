"""The files of each split of a dataset on the Hub."""

import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from dscli.formats.images import kind_of_name
from dscli.layouts.files.finding import picked, whole_sets
from dscli.layouts.files.names import data_files, is_code, is_description
from dscli.layouts.hub.configs import Patterns
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice, in_natural_order
from dscli.layouts.split_names import hub_shard_split, spelt
from dscli.layouts.splits import chosen_files
from dscli.runtime.errors import StorageError, UsageError
from dscli.storage.base import Entry
from dscli.storage.store import store_for


def declared_slices(
    patterns: Patterns, folder: str, search: Search, is_by_file: bool
) -> list[FileSlice]:
    """The `patterns` are relative to the folder."""

    def files_of(split: str) -> list[FileSlice]:
        found = (entry for each in patterns[split] for entry in _matches(each, folder, search))
        if not (files := list(dict.fromkeys(found))):
            cause = f"no file matches {', '.join(patterns[split])}, which is its split '{split}'"
            raise StorageError(cause, file=folder)
        if is_by_file or any(kind_of_name(entry.path) for entry in files):
            within = os.path.commonpath([entry.path.removeprefix(folder) for entry in files])
            cause = "a config is read only as data files; for a record from each image or file"
            raise UsageError(
                f"{cause}, name {folder}{within.rstrip('/')} with --from images or files"
            )
        return picked(files, search)

    spec = spelt(search.options.split, {name: name for name in patterns})
    return chosen_files(patterns, files_of, folder, spec, search)


def _matches(pattern: str, folder: str, search: Search) -> list[Entry]:
    store, path = store_for(folder), folder + posixpath.normpath(f"/{pattern.lstrip('/')}")
    if glob.escape(pattern) != pattern:
        files = in_natural_order(_data_among(store.glob(path)))
        search.globbed.update(entry.path for entry in files)
        return files
    if (entry := store.stat(path)) and entry.kind == "file":
        return [entry]
    if not search.options.allow_missing:
        cause = "the README names it, but there is no such file; --allow-missing reads the rest"
        raise StorageError(cause, file=path)
    search.note(f"{path}: the README names it, but there is no such file")
    return []


def _data_among(listed: Sequence[Entry]) -> list[Entry]:
    named = ((os.path.basename(entry.path), entry) for entry in data_files(listed))
    return [entry for name, entry in named if not (is_code(name) or is_description(name))]


def sharded_slices(
    folder: str, search: Search, beside_others: bool = True
) -> list[FileSlice] | None:
    """For files named as train-00000-of-00004.parquet is. On the Hub, no others then count."""
    listed = store_for(folder).list(folder)
    splits: dict[str, list[Entry]] = defaultdict(list)
    others = [each for each in listed if each.kind == "folder"]
    for entry in _data_among(listed):
        split = hub_shard_split(os.path.basename(entry.path))
        (splits[split] if split else others).append(entry)
    if not splits or (others and not beside_others):
        return None
    search.has_named_splits = True
    spec = spelt(search.options.split, {name: name for name in splits})
    return chosen_files(splits, lambda name: whole_sets(splits[name], search), folder, spec, search)
