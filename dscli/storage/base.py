"""What dscli needs from a place that holds files."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, Literal, NamedTuple, Protocol

from dscli.kernel import Buffer
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.threads import Item, Result, ordered_map
from dscli.storage.permissions import OPEN, Permissions

TEMPORARY_PREFIX = ".dscli-"
PARALLEL_REQUESTS = 16


def requested(send: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with many requests under way at once."""
    return ordered_map(send, items, PARALLEL_REQUESTS, purpose="request")


def is_temporary(path: str) -> bool:
    """A staged file, or one in a scratch folder."""
    return any(name.startswith(TEMPORARY_PREFIX) for name in path.split("/")[-2:])


def appeared(path: str) -> UsageError:
    return UsageError("the output appeared during this run; --force replaces it", file=path)


def read_only(scheme: str) -> UsageError:
    return UsageError(f"{scheme} is only for reading; write to a path, s3://, gs:// or az://")


def file_changed(path: str) -> StorageError:
    return StorageError("the file changed while it was being read", file=path)


class Entry(NamedTuple):
    path: str
    """It holds no credentials, so it may be shown."""
    kind: Literal["file", "folder", "pipe"]
    size: int | None = None
    version: Hashable = None
    """Changes whenever the content does."""
    access: str | None = None
    """The URL with its credentials, if it was given with any, or with its commit."""
    seekable: bool = True


class Output(Protocol):
    """Bytes on their way to one file."""

    can_patch: bool = False

    def write(self, data: Buffer, /) -> None: ...

    def patch_start(self, data: bytes) -> None:
        """Overwrites the first bytes, if `can_patch`."""
        raise OSError("this output cannot be patched")

    def close(self) -> None: ...


class Move(NamedTuple):
    """One step of a commit. It has been taken once its source is gone."""

    source: str
    target: str
    replaces: str | None = None
    """The version that the target had before."""
    offset: int | None = None
    """If the source is added to the target's end, the size that this had before."""

    @property
    def merges(self) -> bool:
        """The source is a hidden folder in the target, and gives this all that it holds."""
        return self.source.rpartition("/")[0] == self.target.rstrip("/")


Mover = Callable[[Sequence[Move]], None]
Holder = Literal["alive", "dead", "unknown"]


class Transaction(Protocol):
    """Staged files, which no reader sees until a commit names them."""

    def create(self, path: str, *, alone: bool = False, permissions: Permissions = OPEN) -> Output:
        """It is staged beside `path`. `alone` promises that name, and no other data file."""

    def staged(self, output: Output) -> str:
        """Where a file waits. One that is `alone` may wait under its own name, for `complete`."""

    def move(self, source: str, path: str) -> tuple[str, str]:
        """The source and the target of the step that names a closed file."""

    def complete(self, *, replace: bool) -> None:
        """Shows a file that waits under its own name."""

    def publish(self, source: str, path: str, *, replace: bool) -> None:
        """Names one closed file, which needs neither lock nor journal."""

    def keep(self) -> None:
        """Leaves the staged files to someone else."""

    def abort(self) -> None:
        """Removes whatever is still staged. It never raises."""


class Changes(Protocol):
    """The steps of one commit."""

    def move(self, moves: Sequence[Move]) -> None:
        """They may be taken in any order."""

    def remove(self, paths: Sequence[str]) -> None:
        """Comes last."""

    def undo(self) -> bool:
        """False if it cannot be done."""

    def conclude(self) -> None:
        """Makes what stands now last, and gives up undoing."""


class Committer(Protocol):
    """What a commit needs from a store. A `path` is a journal's, and an `id` its commit's."""

    def lock(
        self, path: str, content: bytes, id: str, leads: bool
    ) -> AbstractContextManager[object] | None:
        """Makes the file, unless it exists. A run that `leads` is alive until it leaves this."""

    def seized(self, path: str, id: str) -> AbstractContextManager[Holder]:
        """The state of its run. If that is dead, no one else finds it so until this is left."""

    def read(self, path: str) -> bytes | None: ...

    def write(self, path: str, content: bytes, leads: bool) -> None: ...

    def unlock(self, path: str) -> None: ...

    def changes(self, id: str, mover: Mover | None) -> Changes:
        """Where moving is copying, a `mover` may do that elsewhere."""

    def sweep(self, folders: Sequence[str], moves: Sequence[Move], id: str) -> None:
        """Removes what a killed commit left, once it has been finished."""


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

    def pinned(self, path: str) -> str:
        """Where there are revisions, a name that keeps its commit, as do the names below it."""
        return path

    def begin(self) -> Transaction: ...
