"""Folders that Hugging Face's `save_to_disk` wrote, of one dataset or a dict of them."""

import os
from collections.abc import Sequence

from dscli.layouts.base import Layout
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.storage.base import Entry
from dscli.storage.store import store_for

_MARKERS = ("state.json", "dataset_dict.json")


class SavedDataset(Layout):
    title = "a Hugging Face folder"
    marker = "a dataset_dict.json"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        if not any(os.path.basename(entry.path) in _MARKERS for entry in listed):
            return None
        from dscli.layouts.huggingface.selection import saved_slices

        return saved_slices(folder, listed, search)

    def has_splits(self, folder: str) -> bool:
        return bool(store_for(folder).stat(os.path.join(folder, "dataset_dict.json")))
