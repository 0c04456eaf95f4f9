"""Datasets on the Hugging Face Hub, with the configs and splits that the Hub gives them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dscli.layouts.base import Layout, found_by
from dscli.layouts.hub.configs import Config, chosen_config
from dscli.layouts.hub.splits import declared_slices, sharded_slices
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.nodes.stream import Stream
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.urls import scheme_of
from dscli.runtime.write_options import WriteOptions
from dscli.storage.base import Entry, read_only
from dscli.storage.store import store_for

if TYPE_CHECKING:
    from dscli.storage.hub import Location

_RECORD_FOR_EACH_FILE = ("images", "files", "text:file")


class HubDataset(Layout):
    title = "a dataset on the Hub"

    def __init__(self, others: Sequence[Layout]) -> None:
        """The `others` read it where neither its README nor its shards' names tell how."""
        self._others = others

    def find_unlisted(self, folder: str, search: Search) -> list[FileSlice] | None:
        if not (at := _in_dataset(folder)):
            return None
        is_by_file = search.layout_name in _RECORD_FOR_EACH_FILE
        if at.path:
            return None if is_by_file else sharded_slices(folder, search, beside_others=False)
        config = Config() if is_by_file and at.config is None else chosen_config(at)
        if config.options:
            raise UsageError(
                f"its config has options that dscli cannot apply ({', '.join(config.options)}); "
                "name a folder or a glob in the dataset, with options of your own",
                file=folder,
            )
        folder = config.folder_in(at.root)
        if config.splits:
            return declared_slices(config.splits, folder, search, is_by_file)
        search.all_train.add(folder)
        slices = None if is_by_file else sharded_slices(f"{folder}/data", search)
        if slices is None and (slices := found_by(self._others, folder, search)) is None:
            folders = (each for each in store_for(folder).list(folder) if each.kind == "folder")
            advice = next((f"; name a folder, such as {each.path}" for each in folders), "")
            raise StorageError(f"no data files or splits can be told in it{advice}", file=folder)
        return slices

    def find(self, folder: str, listed: Sequence[Entry], search: Search) -> None:
        return None

    def has_splits(self, folder: str) -> bool:
        return bool((at := _in_dataset(folder)) and not at.path)

    def destination(self, stream: Stream, options: WriteOptions) -> None:
        if scheme_of(options.output or "") == "hf":
            raise read_only("hf://")


def _in_dataset(folder: str) -> "Location | None":
    if scheme_of(folder) != "hf":
        return None
    from dscli.storage.hub import location_of

    at = location_of(folder)
    return at if at.repository.kind == "dataset" else None
