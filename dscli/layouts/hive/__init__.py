"""Hive partitions: folders such as lang=en, whose names are columns of the files below them."""

import os
from collections.abc import Sequence

from dscli.layouts.base import Layout
from dscli.layouts.files.finding import data_files
from dscli.layouts.hive.names import keys_in
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.storage.base import Entry


class Hive(Layout):
    title = "a folder of Hive partitions"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        names = (os.path.basename(each.path) for each in listed if each.kind == "folder")
        if not (example := next(filter(keys_in, names), None)):
            return None
        if data_files(listed):
            search.note(f"{folder}: it holds files, so its folders such as {example} are left out")
            return None
        from dscli.layouts.hive.partitions import partition_slices

        return partition_slices(folder, listed, search) or None

    def remark_on_glob(self, pattern: str, matches: Sequence[Entry], search: Search) -> None:
        folders = dict.fromkeys(os.path.dirname(each.path) for each in data_files(matches))
        if keys := dict.fromkeys(key for folder in folders for key, _ in keys_in(folder)):
            search.note(
                f"{pattern}: a glob leaves out the columns that folders name ({', '.join(keys)}); "
                "to have them, name the folder above the partitions"
            )
