"""The slices of a folder of images or files. Each split is one input, cut into runs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from dscli.layouts.files.names import is_boilerplate
from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice
from dscli.layouts.split_names import spelt
from dscli.layouts.splits import chosen_runs
from dscli.layouts.tree.labels import labels_of
from dscli.layouts.tree.listing import Listing
from dscli.layouts.tree.names import as_text, is_skipped
from dscli.layouts.tree.records import FileRecords, Tree
from dscli.layouts.tree.splitting import Places, places_of
from dscli.layouts.tree.survey import HoldsData, Survey
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.text import counted
from dscli.runtime.urls import shown
from dscli.storage.base import Entry
from dscli.storage.store import store_for
from dscli.storage.tree import walk

_MOST_RUNS = 1024
"""For workers to share out and for --shuffle-files to shuffle. Each costs as an open file does."""


def folder_slices(
    folder: str, search: Search, format: type[FileRecords] = FileRecords
) -> list[FileSlice] | None:
    options, is_guess = search.options, not search.layout_name
    is_images = search.layout_name in ("", "images")
    survey = Survey(is_images, is_guess)
    try:
        with translate_errors():
            listing = Listing(survey.records_among(walk(folder, is_skipped)), search.settings)
    except HoldsData:
        return None
    if not listing.count:
        if is_guess:
            return None
        raise StorageError(f"the folder holds no {'images' if is_images else 'files'}", file=folder)

    has_classes = is_images or options.label_from_folder
    is_whole = options.every_split and options.split is None
    is_whole = is_whole and (search.is_locked(folder) or not has_classes)
    places = Places() if is_whole else places_of(survey, listing, options, is_images)
    search.has_named_splits |= (has_splits := bool(places.splits))
    if search.layout_name == "text:file" and options.split == "all" and not options.even_split:
        places = Places()
    listing, parts = _parts(listing, places, search)
    runs = _chosen(folder, parts, places, search)
    wanted = {place for place, _, _ in runs}
    chosen = {place: positions for place, positions in parts.items() if place in wanted}
    unread = parts.keys() - chosen.keys()
    metadata = [path for path in survey.metadata if places.of(path) in ("", *chosen)]
    labels = None
    if options.label_from_folder or (is_images and not metadata):
        labels = labels_of(folder, survey, places, chosen, search)
    _remark(folder, survey, search)
    if is_images and not (labels or metadata):
        _remark_on_siblings(folder, search)

    pinned = store_for(folder).pinned(folder)
    tree = Tree(
        pinned, listing, is_images, labels, sorted(metadata), [*chosen.values()], places, unread
    )
    files = {}
    for place, own in chosen.items():
        path = os.path.join(folder, place or "*") if places.splits else folder
        files[place] = _input(path, format(tree, own), len(own), pinned)
    if has_splits or (options.even_split and options.split is None):
        search.add_split_files(file.entry.path for file in files.values())
    return [run for place, skip, take in runs for run in _runs(files[place], skip, skip + take)]


def picked_slices(entries: Sequence[Entry], search: Search) -> list[FileSlice]:
    """For a file that was named, or the matches of a glob. Their paths stay as they were given."""
    if search.options.label_from_folder:
        cause = "--label-from-folder needs the folder that holds the class folders"
        raise UsageError(cause, file=entries[0].path)
    if pipe := next((entry for entry in entries if entry.kind == "pipe"), None):
        raise UsageError(f"--from {search.layout_name} cannot read a pipe", file=pipe.path)
    is_images, paths = search.layout_name == "images", [entry.path for entry in entries]
    start = os.path.commonprefix(paths)  # noqa: RUF071 (commonpath would spoil a URL)
    name = start if len(paths) == 1 else os.path.dirname(start) or "."
    survey = Survey(is_images and len(paths) > 1, is_guess=False)
    if len(paths) > 1:
        paths = [path for path in paths if not is_skipped(os.path.basename(path))]
    listing = Listing(survey.records_among(paths), search.settings)
    if not listing.count:
        raise StorageError(f"no {search.layout_name} match", file=name)
    for path in survey.metadata:
        survey.others.add(path)
    _remark(name, survey, search)
    access = {entry.path: entry.access for entry in entries if entry.access}
    tree = Tree("", listing, is_images, access=access)
    file = _input(name, FileRecords(tree, range(listing.count)), listing.count, entries[0].access)
    return list(_runs(file, 0, listing.count))


def _parts(listing: Listing, places: Places, search: Search) -> tuple[Listing, dict[str, range]]:
    """The positions of each place, in a listing that has its records together."""
    if not places.splits:
        return listing, {"": range(listing.count)}
    parts, at = {}, 0
    for place, paths in groupby(listing.paths(range(listing.count)), places.of):
        if place in parts:  # its records lie apart
            every = listing.paths(range(listing.count))
            return _parts(Listing(every, search.settings, places.key), places, search)
        parts[place] = range(at, at := at + sum(1 for _ in paths))
    if "" in parts:
        names = (os.path.basename(path) for path in listing.paths(parts[""]))
        if all(map(is_boilerplate, names)) and search.layout_name not in ("", "images"):
            del parts[""]
    return listing, parts


def _chosen(
    folder: str, parts: Mapping[str, range], places: Places, search: Search
) -> list[tuple[str, int, int]]:
    """Each run's place, and how many of its records to skip and to take."""
    members = defaultdict(list)
    for place in parts:
        members[places.split_at(place)].append(place)
    lengths = {split: [len(parts[place]) for place in own] for split, own in members.items()}
    spec = spelt(search.options.split, places.splits) if places.splits else None
    runs = chosen_runs(lengths, folder, replace(search.options, split=spec))
    return [(members[split][number], skip, take) for split, number, skip, take in runs]


def _remark(folder: str, survey: Survey, search: Search) -> None:
    name = shown(folder)
    if others := survey.others.count:
        what = "is no image" if others == 1 else "are no images"
        search.warn(f"{name}: left out {counted(others, 'file')} that {what}: {survey.others}")
    if survey.misencoded.count:
        search.warn(f"{name}: a name that is not UTF-8 gets escapes in path: {survey.misencoded}")


def _remark_on_siblings(folder: str, search: Search) -> None:
    """For photos/*, which a shell turns into the class folders."""
    parent = shown(os.path.dirname(folder.rstrip("/"))) or "."
    siblings = search.loaded.setdefault(f"{parent}/*", set())
    siblings.add(folder)
    if len(siblings) == 2:
        search.warn(f"folders that are named one by one give no label; to have it, name {parent}")


def _input(path: str, format: FileRecords, count: int, access: str | None) -> DataFile:
    """`access` is that of the folder, or of any file in it."""
    path = as_text(shown(path))
    declared = FileMetadata(path, is_sidecar=False, count=count)
    return DataFile(Entry(path, "folder", access=access), declared=declared, format=format)


def _runs(file: DataFile, start: int, stop: int) -> Iterator[FileSlice]:
    runs = min(_MOST_RUNS, stop - start)
    cuts = [start + (stop - start) * run // runs for run in range(runs + 1)] if runs else []
    return (FileSlice(file, first, last - first) for first, last in pairwise(cuts))
