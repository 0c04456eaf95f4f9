"""Folders in which each file is one record: images, texts, or any files."""

import os
from collections.abc import Sequence

from dscli.formats.images import kind_of_name
from dscli.layouts.base import Layout
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.layouts.tree.names import is_named_as_data, is_skipped
from dscli.layouts.tree.selection import folder_slices, picked_slices
from dscli.layouts.tree.survey import holds_data
from dscli.layouts.tree.texts import Texts
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry


class Trees(Layout):
    title = "an image folder"
    chosen_by = ("images", "files")

    def find_unlisted(self, folder: str, search: Search) -> list[FileSlice] | None:
        if search.layout_name == "text:file":
            return folder_slices(folder, search, Texts)
        if search.layout_name in self.chosen_by or (not search.layout_name and _is_flat(folder)):
            return folder_slices(folder, search)
        return None

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        listed = [entry for entry in listed if not is_skipped(os.path.basename(entry.path))]
        may_hold_images = any(each.kind == "folder" or kind_of_name(each.path) for each in listed)
        if search.layout_name or not may_hold_images or holds_data(listed, search):
            return None
        return folder_slices(folder, search)

    def pick(self, entries: Sequence[Entry], search: Search) -> list[FileSlice]:
        return picked_slices(entries, search)


def _is_flat(folder: str) -> bool:
    """Whether images stand directly in it, and no data files. A bucket is listed anyway."""
    if is_url(folder):
        return False
    has_images = False
    with os.scandir(folder) as entries:
        for entry in entries:
            if kind_of_name(entry.name):
                has_images = has_images or not is_skipped(entry.name)
            elif is_named_as_data(entry.name):
                return False
    return has_images
