"""What --split and --even-split choose from a folder that has splits."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

from dscli.layouts.search import Search
from dscli.layouts.slices import FileMetadata, FileSlice
from dscli.layouts.split_spec import Span, parse_split
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.text import shortened


def _chosen_spans(
    shard_lengths: Mapping[str, Sequence[int]], folder: str, options: ReadOptions
) -> list[Span]:
    if options.split is None and len(shard_lengths) > 1 and not options.every_split:
        names = shortened(", ".join(shard_lengths), 300)
        raise UsageError(f"choose among its splits with --split: {names}, or all", file=folder)
    try:
        spans = parse_split("all" if options.split is None else options.split, shard_lengths)
    except UsageError as error:
        error.file = folder
        raise
    if not options.even_split:
        return spans
    return [
        span.even_split(*options.even_split, options.even_split_drop_remainder) for span in spans
    ]


def chosen_runs(
    lengths: Mapping[str, Sequence[int]], folder: str, options: ReadOptions
) -> list[tuple[str, int, int, int]]:
    """Each run's split, the number of its shard, and how many records to skip and to take."""
    spans = _chosen_spans(lengths, folder, options)
    return [(span.split, *run) for span in spans for run in span.shard_runs(lengths[span.split])]


def chosen_files(
    splits: Collection[str],
    files_of: Callable[[str], list[FileSlice]],
    folder: str,
    spec: str | None,
    search: Search,
) -> list[FileSlice]:
    """From splits that declare no counts. Those are found only if a part of one is asked for."""
    options, files_of = replace(search.options, split=spec), cache(files_of)
    whole = replace(options, split=spec and re.sub(r"\[[^+]*", "", spec), even_split=None)
    names = [span.split for span in _chosen_spans(dict.fromkeys(splits, ()), folder, whole)]
    if whole == options:
        slices = [each for name in names for each in files_of(name)]
    else:
        files = {
            name: [_counted(each, search) for each in files_of(name)]
            for name in splits
            if name in names
        }
        lengths = {name: [each.take or 0 for each in own] for name, own in files.items()}
        slices = [
            FileSlice(files[name][number].file, skip, take)
            for name, number, skip, take in chosen_runs(lengths, folder, options)
        ]
    search.add_split_files(each.filename for each in slices)
    return slices


def _counted(whole: FileSlice, search: Search) -> FileSlice:
    if whole.file.declared:
        return whole
    assert search.count
    count = search.count(whole.file)
    declared = FileMetadata(whole.filename, is_sidecar=False, count=count)
    return FileSlice(whole.file._replace(declared=declared), 0, count)
