"""What all stores behind a URL share: reads that resume, globs, and transactions."""

import io
import os
import re
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain
from threading import Lock
from typing import IO, Protocol

from dscli.kernel import Buffer
from dscli.runtime.errors import DscliError, StorageError
from dscli.runtime.notes import note
from dscli.runtime.signals import uninterrupted
from dscli.runtime.urls import shown
from dscli.storage.base import TEMPORARY_PREFIX, Entry, Output, Store, appeared, requested
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.read_ahead import BlockCache, RangeReader
from dscli.storage.retries import Backoff, Dropped, server_of
from dscli.storage.seekable import SeekableFile

HEAD_BYTES = 1 << 16
_KEPT_HEADS = 256


class UnfinishedCopy(StorageError):
    """The store may still be reading its source."""


def changed(entry: Entry) -> StorageError:
    return StorageError("the object changed while it was being read", file=entry.path)


def is_sidecar_url(url: str) -> bool:
    """Each input's sidecar is looked for, and is usually absent."""
    return url.endswith(".dscli.json") and url.rpartition("/")[2].startswith("_")


class Upload(Output, Protocol):
    exclusive: bool = False
    """Closing it must not replace an object, as far as the store can see to that."""

    def abort(self) -> None: ...


class RemoteStore(Store):
    def __init__(self) -> None:
        self._heads: OrderedDict[Entry, bytes] = OrderedDict()
        self._heads_lock = Lock()
        self._blocks = BlockCache()

    @abstractmethod
    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        """One attempt at a range of the version that `entry` describes."""

    def identity(self, path: str) -> Hashable:
        return shown(path)

    def read_range(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        """Goes on from where a connection broke, for as long as that makes progress."""
        backoff, first = Backoff(entry.path), start
        while stop is None or start < stop:
            try:
                for chunk in self._request(entry, start, stop, size):
                    start += len(chunk)
                    backoff.succeeded()
                    for at in range(0, len(chunk), size):
                        yield chunk[at : at + size]
                if stop is None or start >= stop:
                    return
                raise Dropped("the connection closed early")
            except Dropped as error:
                # Without a version, a second response may belong to other content.
                if entry.version is None and start > first:
                    cause = f"{error.cause}, and with no ETag the read cannot be resumed"
                    raise StorageError(cause, file=entry.path, place=f"byte {start}") from None
                backoff.wait(error, f"byte {start}")

    def read_bytes(self, entry: Entry, start: int, stop: int) -> bytes:
        return b"".join(self.read_range(entry, start, stop, max(1, stop - start)))

    def chunks(self, entry: Entry, size: int) -> Iterator[bytes]:
        # Finding a file's format takes several small looks at its start; they share one request.
        head = self._heads.get(entry, b"")
        if not head and entry.size and size <= HEAD_BYTES:
            head = self.read_bytes(entry, 0, min(HEAD_BYTES, entry.size))
            self._keep_head(entry, head)
        for at in range(0, len(head), size):
            yield head[at : at + size]
        if entry.version is not None or len(head) == entry.size:
            yield from self.read_range(entry, len(head), entry.size, size)
            return
        # Only the bytes themselves can show that this is still the same file.
        for chunk in self.read_range(entry, 0, entry.size, size):
            if not chunk.startswith(head[: len(chunk)]):
                raise changed(entry)
            if rest := chunk[len(head) :]:
                yield rest
            head = head[len(chunk) :]
        if head:
            raise changed(entry)

    def _keep_head(self, entry: Entry, head: bytes) -> None:
        with self._heads_lock:
            self._heads[entry] = head
            if len(self._heads) > _KEPT_HEADS:
                self._heads.popitem(last=False)

    def open(self, entry: Entry) -> IO[bytes]:
        def fetch(start: int, stop: int) -> bytes:
            head = self._heads.get(entry, b"")[start:stop]
            return head + self.read_bytes(entry, start + len(head), stop)

        reader = RangeReader(entry, fetch, self._blocks)
        # It only repeats short reads. A buffer would read on into columns that are not wanted.
        return io.BufferedReader(SeekableFile(reader.read_at, entry.size or 0), buffer_size=1)

    def glob(self, pattern: str) -> Sequence[Entry]:
        """Matches as a shell does, listing only the folders that could hold a match."""
        scheme, _, rest = pattern.partition("://")
        root, *parts = rest.rstrip("/").split("/")
        found = [Entry(f"{scheme}://{root}", "folder")]
        for number, part in enumerate(parts):
            is_last = number == len(parts) - 1
            folders = [entry.path for entry in found if entry.kind == "folder"]
            if part == "**":
                below = ((top, entry) for top in folders for entry in self.files_below(top))
                return [
                    entry
                    for top, entry in below
                    if _matches(entry.path[len(top) + 1 :], parts[number:])
                ]
            if is_last or re.search(r"[*?[]", part):
                listed = chain.from_iterable(requested(self.list, folders))
                found = [
                    entry for entry in listed if _matches(os.path.basename(entry.path), [part])
                ]
            else:
                found = [Entry(f"{folder}/{part}", "folder") for folder in folders]
        return found if parts else []

    def files_below(self, folder: str) -> Iterator[Entry]:
        for entry in self.list(folder):
            yield from self.files_below(entry.path) if entry.kind == "folder" else [entry]


def _matches(path: str, parts: Sequence[str]) -> bool:
    if not parts or not path:
        return not path and not parts
    name, _, rest = path.partition("/")
    if parts[0] == "**":
        descends = not name.startswith(".") and _matches(rest, parts if rest else parts[1:])
        return descends or _matches(path, parts[1:])
    is_hidden = name.startswith(".") and not parts[0].startswith(".")
    return not is_hidden and fnmatchcase(name, parts[0]) and _matches(rest, parts[1:])


class WritableStore(RemoteStore):
    renames = False
    """`publish` takes the old name away."""

    def current(self, path: str) -> Entry | None:
        """A file as it is now, whatever has been listed."""
        return self.stat(path)

    def require_replacing(self, folder: str) -> None:
        """Refuses a folder in which a lock or a staged file would stay for ever."""

    def put(self, path: str, content: bytes) -> None:
        upload = self.upload(path, shown(path))
        upload.write(content)
        upload.close()

    def claim(self, path: str, content: bytes, seen: Entry | None) -> bool:
        """Writes a small file, unless it is no longer as it was `seen`, where that can be told."""
        self.put(path, content)
        return True

    @abstractmethod
    def upload(self, path: str, name: str) -> Upload:
        """`name` is for messages."""

    @abstractmethod
    def may_write_in_place(self, path: str) -> bool:
        """Whether an upload shows only once it is whole, and would replace nothing."""

    @abstractmethod
    def publish(self, path: str, target: str) -> None:
        """Gives a file another name. It may keep its old one too."""

    @abstractmethod
    def remove(self, paths: Sequence[str]) -> None:
        """Files that do not exist are no error."""

    def remove_folder(self, folder: str) -> None:
        self.remove([entry.path for entry in self.files_below(folder)])

    def begin(self) -> "RemoteTransaction":
        return RemoteTransaction(self)


class _HeldOpen(Output):
    """An upload to its own name, which shows only when the commit closes it."""

    def __init__(self, upload: Upload, path: str) -> None:
        self.upload, self.path = upload, path

    def write(self, data: Buffer) -> None:
        self.upload.write(data)

    def close(self) -> None:
        pass


class RemoteTransaction:
    """Only a lone file that replaces nothing goes straight to its name, and so needs no copy."""

    def __init__(self, store: WritableStore) -> None:
        self._store = store
        self._staged: dict[Output, str] = {}
        self._uploads: list[Upload] = []
        self._held: _HeldOpen | None = None

    def create(self, path: str, *, alone: bool = False, permissions: Permissions = OPEN) -> Output:
        is_direct = alone and self._store.may_write_in_place(path)
        if not is_direct and not self._staged:
            self._store.require_replacing(path.rpartition("/")[0])
        hidden = f"{path.rpartition('/')[0]}/{TEMPORARY_PREFIX}{os.urandom(6).hex()}.tmp"
        upload = self._store.upload(path if is_direct else hidden, shown(path))
        self._uploads.append(upload)
        if is_direct:
            self._held = _HeldOpen(upload, path)
            return self._held
        self._staged[upload] = hidden
        return upload

    def staged(self, output: Output) -> str:
        return output.path if isinstance(output, _HeldOpen) else self._staged[output]

    def move(self, source: str, path: str) -> tuple[str, str]:
        return source, path

    def complete(self, *, replace: bool) -> None:
        if held := self._held:
            self._held, held.upload.exclusive = None, not replace
            held.upload.close()

    def publish(self, source: str, path: str, *, replace: bool) -> None:
        with uninterrupted():
            if not replace and self._store.current(path):
                raise appeared(path)
            if source != path:
                try:
                    self._store.publish(source, path)
                except UnfinishedCopy:
                    self.keep()
                    raise
            self.complete(replace=replace)

    def keep(self) -> None:
        self._staged, self._uploads = {}, []

    def abort(self) -> None:
        with uninterrupted():
            for upload in self._uploads:
                upload.abort()
            staged = list(self._staged.values())
            try:
                self._store.remove(staged)
            except DscliError as error:
                self._tell_of_leftovers(staged, error)
            self.keep()

    def _tell_of_leftovers(self, staged: Sequence[str], error: DscliError) -> None:
        with suppress(DscliError):
            if not any(map(self._store.current, staged)):
                return
        folders = {path.rpartition("/")[0] for path in staged}
        where = folders.pop() if len(folders) == 1 else server_of(staged[0])
        cause = error.cause.partition(";")[0]
        note(
            f"{shown(where)}: hidden copies named {TEMPORARY_PREFIX}*.tmp stay, as they could not "
            f"be deleted ({cause}); readers ignore them, but they take up space"
        )
