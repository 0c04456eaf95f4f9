"""Plain files and shard sets, with their sidecars, splits and partitions."""

from collections.abc import Sequence

from dscli.layouts.base import Layout
from dscli.layouts.destination import Destination
from dscli.layouts.files.destination import FileDestination
from dscli.layouts.files.folder import folder_slices
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.nodes.stream import Stream
from dscli.runtime.write_options import WriteOptions
from dscli.storage.base import Entry


class Files(Layout):
    title = "a folder of files"

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice] | None:
        return folder_slices(folder, listed, search)

    def destination(self, stream: Stream, options: WriteOptions) -> Destination:
        return FileDestination(stream, options)
