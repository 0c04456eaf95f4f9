"""The slices of a folder of images or files. Each split is one input, cut into runs."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice
from dscli.layouts.splits import chosen_spans
from dscli.layouts.tree.listing import Listing
from dscli.layouts.tree.names import as_text, is_skipped, only_splits
from dscli.layouts.tree.records import FileRecords, Labels, Tree
from dscli.layouts.tree.survey import HoldsData, Survey
from dscli.runtime.dataclasses import replace
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.text import counted
from dscli.runtime.urls import shown
from dscli.storage.base import Entry
from dscli.storage.tree import subfolders, walk

_MOST_RUNS = 1024
"""For workers to share out and for --shuffle-files to shuffle. Each costs as an open file does."""
_WHOLE = "train"


class _Part(NamedTuple):
    """A split, or the whole folder."""

    top: str
    positions: range


def folder_slices(folder: str, search: Search) -> list[FileSlice] | None:
    options, is_guess = search.options, not search.layout_name
    is_images = search.layout_name != "files"
    survey = Survey(is_images, is_guess)
    try:
        with translate_errors():
            listing = Listing(survey.records_among(walk(folder, is_skipped)), search.settings)
    except HoldsData:
        return None
    if not listing.count:
        if is_guess:
            return None
        raise StorageError(f"the folder holds no {search.layout_name}", file=folder)

    wants_splits = is_images or options.label_from_folder or options.split is not None
    has_splits = bool(wants_splits and survey.tops and only_splits(subfolders(folder)))
    parts = _splits(listing, survey) if has_splits else {_WHOLE: _Part("", range(listing.count))}
    lengths = {name: [len(part.positions)] for name, part in parts.items()}
    spans = chosen_spans(
        lengths, folder, _spelt(options, parts) if has_splits else replace(options, split=None)
    )
    chosen = [part for name, part in parts.items() if any(span.split == name for span in spans)]
    scopes = tuple(f"{part.top}/" if part.top else "" for part in chosen)
    metadata = [path for path in survey.metadata if "/" not in path or path.startswith(scopes)]
    labels = None
    if options.label_from_folder or (is_images and not metadata):
        labels = _labels(folder, survey, chosen, search)
    _remark(folder, survey, has_splits, search)
    if is_images and not (labels or metadata):
        _remark_on_siblings(folder, search)

    unread = tuple(f"{part.top}/" for part in parts.values() if part not in chosen)
    tree = Tree(
        folder,
        listing,
        is_images,
        labels,
        sorted(metadata),
        [*(p.positions for p in chosen)],
        unread,
    )
    files = {name: _input(tree, part) for name, part in parts.items() if part in chosen}
    if has_splits or (options.even_split and options.split is None):
        search.add_split_files(file.entry.path for file in files.values())
    return [run for span in spans for run in runs_of(files[span.split], span.start, span.stop)]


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
    _remark(name, survey, False, search)
    access = {entry.path: entry.access for entry in entries if entry.access}
    tree = Tree("", listing, is_images, access=access)
    file = _input(tree, _Part(name, range(listing.count)))
    return list(runs_of(file, 0, listing.count))


def _splits(listing: Listing, survey: Survey) -> dict[str, _Part]:
    starts: dict[str, int] = {}
    for position, path in enumerate(listing.paths(range(listing.count))):
        if "/" in path:
            starts.setdefault(path.partition("/")[0], position)
    return {top: _Part(top, range(at, at + survey.tops[top])) for top, at in starts.items()}


def _spelt(options: ReadOptions, names: Collection[str]) -> ReadOptions:
    """Lets --split train choose the folder Train."""
    folders = {name.lower(): name for name in names} | {name: name for name in names}

    def spelt(word: re.Match[str]) -> str:
        return folders.get(word[0]) or folders.get(word[0].lower(), word[0])

    return replace(options, split=options.split and re.sub(r"\w+", spelt, options.split))


def _labels(folder: str, survey: Survey, chosen: Sequence[_Part], search: Search) -> Labels | None:
    """None if no record that was chosen lies in a class folder."""
    unclassed = [survey.unclassed[part.top] for part in chosen]
    if chosen and sum(each.count for each in unclassed) == sum(len(p.positions) for p in chosen):
        if search.options.label_from_folder:
            raise UsageError("--label-from-folder finds no class folders", file=folder)
        return None
    for part, tally in zip(chosen, unclassed, strict=True):
        if 0 < tally.count < len(part.positions):
            search.warn(f"{shown(folder)}: the label is null outside the class folders: {tally}")
    depth = int(any(part.top for part in chosen))
    ids = {name: id for id, name in enumerate(sorted(survey.classes if depth else survey.tops))}
    return Labels(ids, depth, any(each.count for each in unclassed))


def _remark(folder: str, survey: Survey, has_splits: bool, search: Search) -> None:
    name = shown(folder)
    if others := survey.others.count:
        what = "is no image" if others == 1 else "are no images"
        search.note(f"{name}: left out {counted(others, 'file')} that {what}: {survey.others}")
    if has_splits and survey.unclassed[""].count:
        search.warn(f"{name}: left out what lies in no split: {survey.unclassed['']}")
    if survey.misencoded.count:
        search.warn(f"{name}: a name that is not UTF-8 gets escapes in path: {survey.misencoded}")


def _remark_on_siblings(folder: str, search: Search) -> None:
    """For photos/*, which a shell turns into the class folders."""
    parent = shown(os.path.dirname(folder.rstrip("/"))) or "."
    siblings = search.loaded.setdefault(f"{parent}/*", set())
    siblings.add(folder)
    if len(siblings) == 2:
        search.note(f"folders that are named one by one give no label; to have it, name {parent}")


def _input(tree: Tree, part: _Part) -> DataFile:
    path = as_text(shown(os.path.join(tree.folder, part.top) if part.top else tree.folder))
    declared = FileMetadata(path, is_sidecar=False, count=len(part.positions))
    format = FileRecords(tree, part.positions)
    return DataFile(Entry(path, "folder"), declared=declared, format=format)


def runs_of(file: DataFile, start: int, stop: int) -> Iterator[FileSlice]:
    runs = min(_MOST_RUNS, stop - start)
    cuts = [start + (stop - start) * run // runs for run in range(runs + 1)] if runs else []
    return (FileSlice(file, first, last - first) for first, last in pairwise(cuts))
