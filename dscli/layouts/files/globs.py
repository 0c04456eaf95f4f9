"""What a glob's matches stand for. They were asked for, so no split is chosen among its files."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import groupby

from dscli.layouts.files.contents import is_private
from dscli.layouts.files.finding import picked, require_one_version
from dscli.layouts.files.names import is_boilerplate
from dscli.layouts.hive.names import keys_in
from dscli.layouts.hive.partitions import in_partitions
from dscli.layouts.lakehouse import is_parquet, refuse_parts_of_tables
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.storage.base import Entry
from dscli.storage.store import store_for

_SUMMARIES = ("_metadata", "_common_metadata")
"""Spark and Dask keep a copy of all Parquet footers, which declares rows but holds none."""


def glob_slices(
    pattern: str,
    matches: Sequence[Entry],
    search: Search,
    pick: Callable[[Sequence[Entry], Search], list[FileSlice]],
    read_folder: Callable[[str, Search], list[FileSlice]],
) -> list[FileSlice]:
    """`pick` reads the files, and `read_folder` each folder."""
    fixed = re.split(r"[*?[]", pattern, maxsplit=1)[0].count("/")
    is_data = pick is picked and search.layout_name != "text:file"
    matches = _meant(pattern, matches, is_data and not search.layout_name.startswith("text"))
    files = [entry.path for entry in matches if entry.kind != "folder"]
    search.globbed.update(files)
    if is_data:
        refuse_parts_of_tables(dict.fromkeys(map(os.path.dirname, filter(is_parquet, files))))
        require_one_version(files, in_any_format=False)
    else:  # all such files make one input
        matches = sorted(matches, key=lambda entry: entry.kind == "folder")
    slices: list[FileSlice] = []
    for are_folders, entries in groupby(matches, lambda entry: entry.kind == "folder"):
        if are_folders:
            slices += [each for entry in entries for each in read_folder(entry.path, search)]
        else:
            slices += pick(list(entries), search)
    places = {each.filename: "/".join(each.filename.split("/")[fixed:-1]) for each in slices}
    is_plain = is_data and not any(each.file.format for each in slices)
    if not (is_plain and any(map(keys_in, set(places.values())))):
        return slices
    return in_partitions(slices, places, ragged=True)


def _meant(pattern: str, matches: Sequence[Entry], are_records: bool) -> list[Entry]:
    """Without what a wildcard takes along: READMEs, unfinished work, and folders a second time."""
    if "_temporary" not in pattern:
        matches = [entry for entry in matches if "/_temporary/" not in entry.path]
    matches = [entry for entry in matches if os.path.basename(entry.path) not in _SUMMARIES]
    if "**" in pattern and any(entry.kind != "folder" for entry in matches):
        matches = [entry for entry in matches if entry.kind != "folder"]
    is_flat = len({(os.path.dirname(entry.path), entry.kind) for entry in matches}) == 1

    def is_meant(entry: Entry) -> bool:
        name = os.path.basename(entry.path.rstrip("/"))
        if entry.kind == "folder":
            return not is_private(name) and bool(store_for(entry.path).list(entry.path))
        # An empty mark beside the files has no records, and a lock may list it.
        return not (are_records and is_boilerplate(name)) or (is_flat and entry.size == 0)

    return list(filter(is_meant, matches)) or list(matches)
