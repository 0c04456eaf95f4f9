"""Delta Lake and Iceberg tables, which are refused: only their logs tell which rows are live."""

import os
from collections.abc import Sequence

from dscli.layouts.base import Layout
from dscli.layouts.search import Search
from dscli.runtime.errors import DataError
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry
from dscli.storage.store import store_for

_STALE = "whose files also hold deleted rows and older versions"


class Lakehouse(Layout):
    title = "a Delta Lake or Iceberg table"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> None:
        folders = {os.path.basename(each.path) for each in listed if each.kind == "folder"}
        if "_delta_log" in folders:
            raise _refusal("a Delta Lake", "deltalake", folder)
        if "metadata" in folders:
            entries = store_for(folder).list(os.path.join(folder, "metadata"))
            if any(each.path.removesuffix(".gz").endswith(".metadata.json") for each in entries):
                raise _refusal("an Iceberg", "pyiceberg", folder)

    def remark_on_glob(self, pattern: str, matches: Sequence[Entry], search: Search) -> None:
        """It may be meant, so it is read. Only local folders are asked, which costs nothing."""
        if is_url(pattern) or not any(each.path.endswith(".parquet") for each in matches):
            return
        from pathlib import Path

        for folder in Path(matches[0].path).parents:
            if (folder / "_delta_log").is_dir() or any(folder.glob("metadata/*.metadata.json")):
                search.warn(f"{pattern}: {folder} is {self.title}, {_STALE}")
                return


def _refusal(kind: str, library: str, folder: str) -> DataError:
    cause = f"it is {kind} table, {_STALE}; export it to Parquet first, with {library} or Spark"
    return DataError(cause, file=folder)
