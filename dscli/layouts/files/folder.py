"""Reads a folder of data files with its splits and partitions, unless it has two readings."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from dscli.formats.images import kind_of_name
from dscli.layouts.files.contents import File, contents_of
from dscli.layouts.files.finding import require_one_version, whole_sets
from dscli.layouts.files.names import tells_of_others
from dscli.layouts.hive.names import keys_in
from dscli.layouts.hive.partitions import in_partitions
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice, natural_key
from dscli.layouts.split_names import (
    are_several,
    named_depth,
    shared_depth,
    spelt,
    splits_of,
    words_in,
)
from dscli.layouts.splits import chosen_files
from dscli.runtime.errors import UsageError
from dscli.runtime.text import counted
from dscli.runtime.urls import shown
from dscli.storage.base import Entry


def folder_slices(folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
    data, others = contents_of(folder, listed, search)
    if not data:
        return None
    names, splits = _named_splits(data, search)
    is_train = folder in search.all_train and not any(words_in(file.path) for file in data)
    if not (splits or is_train) and all(_kind(file) == "nested" for file in data):
        return None
    try:
        _account_for(others, data, folder, search)
        if splits:
            slices = _chosen(data, names, splits, folder, search)
        else:
            _require_one_dataset(data, folder)
            slices = _whole(data, search)
            if is_train:
                files = {"train": slices}
                slices = chosen_files(
                    files, files.__getitem__, folder, search.options.split, search
                )
    except UsageError:  # of two readings, a lock has taken one
        kinds = {_kind(file) for file in data if search.is_locked(file.entry.path)}
        if not kinds or search.options.split is not None:
            raise
        data = [file for file in data if _kind(file) in kinds]
        slices = whole_sets([file.entry for file in data], search)
    places = {file.entry.path: "/".join(file.folders) for file in data}
    return in_partitions(slices, places) if any(map(keys_in, set(places.values()))) else slices


def _whole(files: Sequence[File], search: Search) -> list[FileSlice]:
    tables = [file for file in files if tells_of_others(file.name)]
    if 0 < len(tables) < len(files):
        other = next(file for file in files if file not in tables)
        cause = (
            f"it may describe files such as {other.name}, and not hold more of their records; "
            "name the files to read, or use --from files for a record from each"
        )
        raise UsageError(cause, file=tables[0].entry.path)
    require_one_version([file.entry.path for file in files], in_any_format=True)
    return whole_sets([file.entry for file in files], search)


def _kind(file: File) -> Literal["direct", "partitioned", "nested"]:
    if not file.folders:
        return "direct"
    return "partitioned" if keys_in(file.folders[0]) else "nested"


def _plain_folders(file: File) -> list[str]:
    return [name for name in file.folders if not keys_in(name)]


def _named_splits(data: Sequence[File], search: Search) -> tuple[list[str], dict[str, str]]:
    """The name that decides each file's split, and the split of each such name."""
    folders = list(map(_plain_folders, data))
    depth = shared_depth(folders)
    names = [(*own, file.name)[depth] for own, file in zip(folders, data, strict=True)]
    splits = splits_of(dict.fromkeys(names))
    if len(set(splits.values())) < 2 and (outer := named_depth(folders[0][:depth])) is not None:
        return [folders[0][outer]] * len(data), splits_of([folders[0][outer]])
    if not splits and search.options.split is not None:
        # Such a partition is also a column, so nothing is lost without --split.
        values = [dict(keys_in("/".join(file.folders))).get("split") or "" for file in data]
        return values, {value: value for value in values} if all(values) else {}
    return names, splits


def _chosen(
    data: Sequence[File], names: Sequence[str], splits: dict[str, str], folder: str, search: Search
) -> list[FileSlice]:
    search.has_named_splits = True
    options, members = search.options, defaultdict(list)
    for file, name in zip(data, names, strict=True):
        members[splits[name]].append((file, name))
    is_everything = options.split == "all" or (options.split is None and options.every_split)

    def files_of(split: str) -> list[FileSlice]:
        if not is_everything and are_several(_below(*each) for each in members[split]):
            file, name = members[split][0]
            place = os.path.join(folder, file.path.partition(f"{name}/")[0], name)
            raise UsageError("it has splits of its own; name it, or use --split all", file=place)
        return _whole([file for file, _ in members[split]], search)

    slices = chosen_files(members, files_of, folder, spelt(options.split, splits), search)
    if is_everything and not options.even_split:
        slices.sort(key=lambda each: natural_key(each.filename))
    return slices


def _below(file: File, name: str) -> str:
    """What follows that name in its path."""
    parts = (*_plain_folders(file), file.name)
    return "/".join(parts[parts.index(name) + 1 :]) if name in parts else ""


def _account_for(others: Sequence[File], data: Sequence[File], folder: str, search: Search) -> None:
    """A few files of other kinds may stray among data. Many are what the data files tell of."""
    if not others:
        return
    example = min(file.path for file in others)
    cure = f"--from {'images' if kind_of_name(example) else 'files'}"
    if len(others) > len(data) or all(tells_of_others(file.name) for file in data):
        cause = (
            f"it holds both {data[0].path} and files such as {example}; {cure} gives a record "
            f"for each of those, or name {shown(data[0].entry.path)} to read its rows alone"
        )
        raise UsageError(cause, file=folder)
    left = f"{counted(len(others), 'file')} of no data format, such as {example}"
    search.warn(f"{shown(folder)}: left out {left}; {cure} reads such files")


def _require_one_dataset(data: Sequence[File], folder: str) -> None:
    kinds = defaultdict(list)
    for file in data:
        kinds[_kind(file)].append(file)
    if len(kinds) > 1:
        one, other, *_ = (files[0] for files in kinds.values())
        cause = (
            f"it holds both {one.path} and {other.path}; name what to read, as "
            f"{_glob_for(one, folder)} or {_glob_for(other, folder)}, or '{_in(folder, '**')}'"
        )
        raise UsageError(cause, file=folder)
    partitioned = kinds["partitioned"]
    if partitioned and are_several("/".join((*_plain_folders(f), f.name)) for f in partitioned):
        cause = f"its partitions hold several splits, as in {data[0].path}; choose with a glob"
        raise UsageError(cause, file=folder)


def _glob_for(file: File, folder: str) -> str:
    """For it and its like."""
    if not file.folders:
        _, dot, suffix = file.name.rpartition(".")
        return f"'{_in(folder, '*.' + suffix)}'" if dot else _in(folder, file.name)
    key, equals, _ = file.folders[0].partition("=")
    return f"'{_in(folder, f'{key}=*')}'" if equals else _in(folder, "/".join(file.folders))


def _in(folder: str, name: str) -> str:
    return os.path.join(shown(folder), name)
