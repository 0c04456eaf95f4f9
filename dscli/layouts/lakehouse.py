"""Delta Lake and Iceberg tables, which are refused: only their logs tell which rows are live."""

import os
from collections.abc import Sequence

from dscli.layouts.base import Layout
from dscli.layouts.search import Search
from dscli.runtime.errors import DataError
from dscli.storage.base import Entry
from dscli.storage.store import store_for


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


def _refusal(kind: str, library: str, folder: str) -> DataError:
    cause = (
        f"it is {kind} table, whose files also hold deleted rows and older versions; "
        f"export it to Parquet first, with {library} or Spark"
    )
    return DataError(cause, file=folder)
