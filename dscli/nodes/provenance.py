"""What a layout's metadata says about a dataset as a whole."""

from collections.abc import Collection
from typing import NamedTuple, Protocol


class DatasetInfo(NamedTuple):
    name: str
    version: str
    splits: dict[str, int]
    """The declared size of each split of the dataset, whether it was read or not."""
    read: list[str]
    """The splits whose shards are among the inputs."""


class Provenance(Protocol):
    """A layout may keep more in its own, for when it writes the same records again."""

    def summary(self, inputs: Collection[str]) -> DatasetInfo: ...
