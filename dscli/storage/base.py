"""What dscli needs from a place that holds files."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import IO, Literal, NamedTuple, Protocol

from dscli.kernel import Buffer


class Entry(NamedTuple):
    path: str
    """It holds no credentials, so it may be shown."""
    kind: Literal["file", "folder", "pipe"]
    size: int | None = None
    version: Hashable = None
    """Changes whenever the content does."""
    access: str | None = None
    """The URL with its credentials, if it was given with any."""
    seekable: bool = True


class Output(Protocol):
    """Bytes on their way to one file."""

    can_patch: bool = False

    def write(self, data: Buffer, /) -> None: ...

    def patch_start(self, data: bytes) -> None:
        """Overwrites the first bytes, if `can_patch`."""
        raise OSError("this output cannot be patched")

    def close(self) -> None: ...


class Transaction(Protocol):
    """Files that get their names all together at the end, or never."""

    def create(self, path: str, *, final: bool = True) -> Output:
        """`path` is only a neighbour of the eventual name unless it is `final`."""

    def commit(
        self, files: Mapping[str, Output], stale: Sequence[str], metadata: Mapping[str, bytes]
    ) -> None:
        """Names the closed `files`, removes the `stale` ones, and writes `metadata` last."""

    def abort(self) -> None:
        """Removes whatever has not been committed. It never raises."""


class Store(Protocol):
    """Failures are raised as StorageError, or as OSError with a file name."""

    def stat(self, path: str) -> Entry | None: ...

    def list(self, folder: str) -> Sequence[Entry]:
        """What stands directly in a folder; nothing if there is no such folder."""

    def glob(self, pattern: str) -> Sequence[Entry]: ...

    def chunks(self, entry: Entry, size: int) -> Iterator[bytes]:
        """The file in chunks of about `size`. It is an error if the file changes meanwhile."""

    def open(self, entry: Entry) -> IO[bytes]:
        """For formats that must seek."""

    def identity(self, path: str) -> Hashable:
        """Equal for two paths that lead to one existing file."""

    def begin(self) -> Transaction: ...
