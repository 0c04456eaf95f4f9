"""The slices that a split spec selects from a TFDS folder."""

import os

from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice
from dscli.layouts.splits import chosen_runs
from dscli.layouts.tfds.feature_types import unknown_features
from dscli.layouts.tfds.folder import load_folder
from dscli.runtime.errors import StorageError
from dscli.runtime.urls import shown
from dscli.storage.store import store_for


def tfds_slices(path: str, search: Search) -> list[FileSlice] | None:
    options, search.split_files = search.options, search.split_files or set()
    if not (folder := load_folder(path, sidecar=search.settings.sidecar)):
        return None
    if not folder.splits:
        cause = "the dataset has no splits; it may never have been prepared"
        raise StorageError(cause, file=folder.info_path)
    lengths = {name: split.shard_lengths for name, split in folder.splits.items()}
    runs = chosen_runs(lengths, folder.path, options)
    if not runs and options.split is None and not options.even_split:
        # A dataset without records is not a selection that went wrong.
        runs = [(name, 0, 0, 0) for name, shards in lengths.items() if shards][:1]
    schema = folder.features.schema if folder.features else None
    if folder.features and (unknown := unknown_features(folder.features.tree)):
        search.note(
            f"{shown(folder.path)}: features of an unknown class or layout stay loose: "
            f"{', '.join(unknown)}"
        )
    slices = []
    missing: dict[str, set[int]] = {}
    for split, number, skip, take in runs:
        name = folder.splits[split].shard_names[number]
        shard = os.path.join(path, name)
        entry = store_for(path).stat(shard) if "/" in name else folder.entries.get(name)
        if entry is None:
            missing.setdefault(split, set()).add(number)
            continue
        search.split_files.add(entry.path)
        count = lengths[split][number]
        declared = FileMetadata(
            folder.info_path, False, count, folder.ordered, "example", schema, dataset=folder
        )
        slices.append(FileSlice(DataFile(entry, declared=declared), skip, take))
    for name, numbers in missing.items():
        names = folder.splits[name].shard_names
        first = os.path.join(shown(folder.path), names[min(numbers)])
        search.gap(first, set(range(len(names))) - numbers, len(names))
    if missing and not slices:
        raise StorageError("every shard that was selected is missing", file=folder.path)
    return slices
