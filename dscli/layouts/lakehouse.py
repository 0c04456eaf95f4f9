"""Tables and arrays that are refused, since their files mean nothing without their metadata."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from dscli.layouts.base import Layout
from dscli.layouts.hive.names import keys_in
from dscli.layouts.search import Search
from dscli.runtime.errors import DataError, StorageError
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry
from dscli.storage.store import store_for

_STALE = "table, whose files also hold deleted rows and older versions; export it to Parquet first"
_TABLES = {
    ("_delta_log",): f"a Delta Lake {_STALE}, with deltalake or Spark",
    (".hoodie",): f"a Hudi {_STALE}, with Spark",
    ("schema", "snapshot", "manifest"): f"a Paimon {_STALE}, with Flink or Spark",
}
_ICEBERG = f"an Iceberg {_STALE}, with pyiceberg or Spark"
_ZARR = "a Zarr store, whose chunks dscli does not decode; save its arrays as NPY first, with zarr"
_ZARR_FILES = ("zarr.json", ".zarray", ".zgroup")


class Lakehouse(Layout):
    title = "a table with a log"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> None:
        refuse_table(folder, listed)
        may_be_part = not is_url(folder) or _below_table(folder.rstrip("/"))
        if may_be_part and any(each.kind == "folder" or is_parquet(each.path) for each in listed):
            refuse_parts_of_tables([folder])


def is_parquet(path: str) -> bool:
    return path.endswith(".parquet")


def refuse_table(folder: str, listed: Sequence[Entry]) -> None:
    names = {os.path.basename(each.path) for each in listed}
    kind = _ZARR if names.intersection(_ZARR_FILES) else _table_among(names)
    if kind or ("metadata" in names and (kind := _iceberg(folder))):
        raise DataError(f"it is {kind}", file=folder)


def refuse_parts_of_tables(folders: Iterable[str]) -> None:
    """Looks at these folders and at those above them."""
    above = {parent: folder for folder in folders for parent in _upwards(folder)}
    for (parent, child), folder in above.items():
        kind: str | None = None
        with suppress(OSError, StorageError):  # one may have no right to look there
            kind = _table_among(_marks_in(parent))
            kind = kind or (_iceberg(parent) if child == "data" else None)
        if kind:
            raise DataError(f"it lies in {parent}, which is {kind}", file=folder or ".")


def _table_among(names: set[str]) -> str | None:
    return next((kind for marks, kind in _TABLES.items() if names.issuperset(marks)), None)


def _iceberg(folder: str) -> str | None:
    entries = store_for(folder).list(os.path.join(folder, "metadata"))
    names = (each.path.removesuffix(".gz") for each in entries)
    return _ICEBERG if any(name.endswith(".metadata.json") for name in names) else None


def _marks_in(folder: str) -> set[str]:
    if is_url(folder):
        return {os.path.basename(each.path) for each in store_for(folder).list(folder)}
    marks = (mark for each in _TABLES for mark in each)
    return {mark for mark in marks if os.path.isdir(os.path.join(folder, mark))}


def _below_table(url: str) -> bool:
    """Whether it is named as the folders within a table are."""
    name = os.path.basename(url)
    return url.count("/") > 2 and bool(name == "data" or keys_in(name))


def _upwards(folder: str) -> Iterator[tuple[str, str]]:
    """Each with the name of the one below. In a bucket each look is a request, so they are few."""
    folder, child = folder.rstrip("/") if is_url(folder) else os.path.realpath(folder), ""
    while True:
        if not (is_url(folder) and keys_in(os.path.basename(folder))):
            yield folder, child
        if is_url(folder) and not _below_table(folder):
            return
        folder, child = os.path.split(folder)
        if child in ("", "_delta_log", "_change_data"):  # a log itself may be read
            return
