"""A folder under --from text:file, in which each file at any depth is one record."""

from collections.abc import Sequence

from dscli.layouts.base import Layout
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.storage.base import Entry


class TextFiles(Layout):
    title = "a folder of texts"

    def find_unlisted(self, folder: str, search: Search) -> list[FileSlice] | None:
        if search.layout_name != "text:file":
            return None
        from dscli.layouts.tree.selection import folder_slices
        from dscli.layouts.tree.texts import Texts

        return folder_slices(folder, search, Texts)

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> None:
        return None
