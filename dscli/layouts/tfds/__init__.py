"""TFDS folders: dataset_info.json, features.json, label files and shards."""

import os
from collections.abc import Sequence
from glob import escape

from dscli.layouts.base import Layout
from dscli.layouts.destination import Destination
from dscli.layouts.files.names import data_files
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice, in_natural_order
from dscli.layouts.tfds.folder import INFO_FILE
from dscli.layouts.tfds.selection import tfds_slices
from dscli.nodes.stream import Stream
from dscli.runtime.errors import StorageError
from dscli.runtime.urls import is_url, shown
from dscli.runtime.write_options import WriteOptions
from dscli.storage.base import Entry
from dscli.storage.store import store_for

_DEPTHS = (1, 2, 3)  # name/config/version


class Tfds(Layout):
    title = "a TFDS folder"
    marker = f"a {INFO_FILE}"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        is_own = any(os.path.basename(entry.path) == INFO_FILE for entry in listed)
        is_above = any(entry.kind == "folder" for entry in listed) and not data_files(listed)
        if not (path := folder if is_own else is_above and _only_one_below(folder, search)):
            return None
        return tfds_slices(path, search)

    def has_splits(self, folder: str) -> bool:
        own = store_for(folder).stat(os.path.join(folder, INFO_FILE))
        return bool(own or _folders_below(folder))

    def destination(self, stream: Stream, options: WriteOptions) -> Destination | None:
        if options.tfds is None:
            return None
        from dscli.layouts.tfds.destination import TfdsDestination

        return TfdsDestination(stream, options)


def _folders_below(folder: str) -> list[str]:
    patterns = (os.path.join(escape(folder), *"*" * depth, INFO_FILE) for depth in _DEPTHS)
    found = (in_natural_order(store_for(folder).glob(pattern)) for pattern in patterns)
    return [os.path.dirname(entry.path) for entries in found for entry in entries]


def _only_one_below(folder: str, search: Search) -> str | None:
    if not (found := _folders_below(folder)):
        return None
    if len(found) > 1:
        listed = ", ".join(found)
        cause = f"the folder holds no data files, but {len(found)} TFDS folders; name one: {listed}"
        raise StorageError(cause, file=folder)
    search.note(f"reading the TFDS folder {found[0]}")
    if not is_url(folder):
        return found[0]
    # Going down from the input as it was given keeps any credentials in its URL.
    return folder.rstrip("/") + found[0].removeprefix(shown(folder).rstrip("/"))
