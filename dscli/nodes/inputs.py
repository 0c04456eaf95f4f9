"""What a stream knows of the files and the dataset that it comes from."""

from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from dscli.batch.batches import MixedBatches


class InputFile(NamedTuple):
    path: str
    format: str
    compression: str | None
    size: int | None
    source: int
    """The number that its rows carry in their origins."""
    revision: str | None = None
    """The commit at which it is read, in a store that has them."""


class FileRun(NamedTuple):
    """Consecutive records of one file, which can be read on their own."""

    file: InputFile
    declared: int | None
    batches: Callable[[], MixedBatches]


class DatasetInfo(NamedTuple):
    name: str
    version: str
    splits: dict[str, int]
    """The declared size of each split of the dataset, whether it was read or not."""
    read: list[str]
    """The splits whose shards are among the inputs."""


class DatasetMetadata(Protocol):
    """A layout may keep more in its own, for when it writes the same records again."""

    def summary(self, inputs: Collection[str]) -> DatasetInfo: ...
