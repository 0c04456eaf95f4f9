"""What dscli needs from a place that holds files, and which one a path belongs to."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Literal, NamedTuple, Protocol

from dscli.runtime.errors import UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.urls import is_url as is_url
from dscli.runtime.urls import scheme_of, shown

if TYPE_CHECKING:
    from typing_extensions import Buffer

_BUCKET_SCHEMES = ("s3", "gs", "az")
_TENSORFLOW_SCHEMES = ("hdfs", "viewfs", "har", "oss")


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

    @property
    def can_patch(self) -> bool: ...

    def write(self, data: "Buffer", /) -> None: ...

    def patch_start(self, data: bytes) -> None:
        """Overwrites the first bytes, if `can_patch`."""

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
        """The file in pieces of about `size`. It is an error if the file changes meanwhile."""

    def open(self, entry: Entry) -> IO[bytes]:
        """For formats that must seek."""

    def identity(self, path: str) -> Hashable:
        """Equal for two paths that lead to one existing file."""

    def begin(self) -> Transaction: ...


def store_for(path: str) -> Store:
    if not is_url(path):
        from dscli.storage.local import LOCAL

        return LOCAL
    scheme, chosen = scheme_of(path), os.environ.get("DSCLI_STORAGE")
    if chosen and chosen != "tensorflow-io":
        raise UsageError(f"DSCLI_STORAGE is tensorflow-io or unset, not '{chosen}'")
    if chosen or scheme in _TENSORFLOW_SCHEMES:
        what = "DSCLI_STORAGE=tensorflow-io" if chosen else f"{scheme}://"
        require_extra("tensorflow", what, "tensorflow_io", "tensorflow")
        from dscli.storage.tensorflow_io import TENSORFLOW_IO

        return TENSORFLOW_IO
    if scheme in ("http", "https"):
        from dscli.storage.web import WEB

        return WEB
    if scheme in _BUCKET_SCHEMES:
        require_extra("remote", f"{scheme}://", "obstore")
        from dscli.storage.buckets import BUCKETS

        return BUCKETS
    known = ", ".join((*_BUCKET_SCHEMES, "http", "https", *_TENSORFLOW_SCHEMES))
    raise UsageError(f"{scheme}:// is not a known scheme; there are: {known}", file=shown(path))


def read_whole(entry: Entry) -> bytes:
    """For metadata files."""
    return b"".join(store_for(entry.path).chunks(entry, 1 << 20))
