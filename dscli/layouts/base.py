"""What a layout is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dscli.layouts.destination import Destination
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.nodes.stream import Stream
from dscli.runtime.write_options import WriteOptions
from dscli.storage.base import Entry
from dscli.storage.store import store_for


class Layout(ABC):
    """One kind of folder: how it is recognised, read and written."""

    title: str
    """For messages, such as "a TFDS folder"."""
    marker: str = ""
    """If it has splits, what tells such a folder, for messages."""
    chosen_by: tuple[str, ...] = ()
    """The values of --from that ask for it, whatever the input looks like."""

    @abstractmethod
    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        """The slices that `search.options` select, or None if the folder is of another kind.

        `listed` is what stands directly in it. A data file is opened only to slice it.
        """

    def find_unlisted(self, folder: str, search: Search) -> list[FileSlice] | None:
        """Like `find`, and ahead of any, for a folder that may have too many files to list."""
        return None

    def pick(self, entries: Sequence[Entry], search: Search) -> list[FileSlice]:
        """If it was `chosen_by` --from: the slices of a file, or of a glob's matches."""
        raise NotImplementedError

    def has_splits(self, folder: str) -> bool:
        """Whether it is this layout's folder, and --split is meant for it."""
        return False

    def destination(self, stream: Stream, options: WriteOptions) -> Destination | None:
        """None unless the options ask for this layout."""
        return None


def found_by(layouts: Sequence[Layout], folder: str, search: Search) -> list[FileSlice] | None:
    """The slices of the first that takes the folder."""
    for layout in layouts:
        if (slices := layout.find_unlisted(folder, search)) is not None:
            return slices
    listed = store_for(folder).list(folder)
    for layout in layouts:
        if (slices := layout.find(folder, listed, search)) is not None:
            return slices
    return None
