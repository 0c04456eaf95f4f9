"""Where indexes and copies are kept. An entry is one file: its data, its index, and a footer."""

import errno
import fcntl
import glob
import json
import mmap
import os
import struct
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, NoReturn, TypeVar

import numpy as np
from isal.isal_zlib import crc32

from dscli.batch.spool import write_fully
from dscli.kernel import Buffer, read_spans
from dscli.runtime.errors import MALFORMED, StorageError, UsageError
from dscli.runtime.settings import BATCH_BYTES, Reporter
from dscli.runtime.urls import is_url, shown
from dscli.storage.spans import Array, Index

FORMAT_VERSION = 2
_MAGIC = b"dscliidx"
_FOOTER = struct.Struct("<QQII8s")
"""Where the index and the facts start, the CRC-32 from the first on, the version, and the magic."""
_ALIGNMENT = 8
_MOST_HELD = 2 << 20
LARGEST_MAP = 16 << 20
"""Each touch may map 2 MiB, so all of an index would soon count as every reader's memory."""

Facts = dict[str, Any]
Made = TypeVar("Made")


def cache_folder(given: str | None) -> str:
    if given is None:
        home = os.environ.get("XDG_CACHE_HOME", "")
        given = os.path.join(home if os.path.isabs(home) else "~/.cache", "dscli")
    elif not given or is_url(given):
        raise UsageError(f"cache= must name a local folder, not '{shown(given)}'")
    return os.path.abspath(os.path.expanduser(given))


class DamagedEntry(Exception):
    """It was damaged where opening does not look, or since then. It has been removed."""


class Entry:
    """It stays whole while it is open, whatever becomes of its name."""

    def __init__(self, descriptor: int, key: str | None, path: str | None = None) -> None:
        """Raises ValueError if the file is damaged, or is not the entry of `key`."""
        self.descriptor, self._path = descriptor, path
        weakref.finalize(self, os.close, descriptor)
        self._version = self._current_version()
        end = self._version[0] - _FOOTER.size
        footer = os.pread(descriptor, _FOOTER.size, max(0, end)).ljust(_FOOTER.size)
        start, facts_start, checksum, version, magic = _FOOTER.unpack(footer)
        if (magic, version) != (_MAGIC, FORMAT_VERSION) or not start <= facts_start <= end:
            raise ValueError("its footer is wrong")
        # Read, and not mapped, so that it does not count as this process's memory.
        found = crc32(footer[:16])
        for at in range(start, end, BATCH_BYTES):
            found = crc32(os.pread(descriptor, min(BATCH_BYTES, end - at), at), found)
        if found != checksum:
            raise ValueError("its checksum is wrong")
        self.facts: Facts = json.loads(os.pread(descriptor, end - facts_start, facts_start))
        if self.facts["key"] != key:
            raise ValueError("it is another entry")
        self._start, self._first_mapped = start, start - start % mmap.ALLOCATIONGRANULARITY
        self._map = None
        if (size := end - self._first_mapped) <= LARGEST_MAP:
            self._map = mmap.mmap(descriptor, size, prot=mmap.PROT_READ, offset=self._first_mapped)

    def array(self, place: list[int], item: Any) -> Index:
        """What `Writer.section` wrote."""
        start, dtype = self._start + place[0], np.dtype(item)
        count = place[1] // dtype.itemsize
        if self._map is None:
            return _Unmapped(self, start, dtype, count)
        return np.frombuffer(self._map, dtype, count, start - self._first_mapped)

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def require_untouched(self) -> None:
        """What is mapped was verified only once, and to touch what was cut off would crash."""
        if self._current_version() != self._version:
            self.discard()

    def discard(self) -> NoReturn:
        """Removes it, unless another process has already replaced it."""
        with suppress(OSError):
            if self._path and _is_named(self.descriptor, self._path):
                os.unlink(self._path)
        raise DamagedEntry from None


class _Unmapped:
    """An array whose items are read as they are asked for."""

    def __init__(self, entry: Entry, start: int, dtype: np.dtype[Any], count: int) -> None:
        self._entry, self._start, self._dtype, self._count = entry, start, dtype, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, numbers: Array) -> Array:
        starts = numbers.ravel() * self._dtype.itemsize + self._start
        stops = starts + self._dtype.itemsize
        rows, _ = read_spans(self._entry.descriptor, starts.data, stops.data, 0, starts.data)
        return np.frombuffer(rows.joined(), self._dtype).reshape(numbers.shape)


class Piece:
    """A part of an index, which waits in memory or beside the cache until it is whole."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    def add(self, items: Array) -> None:
        self._held += items.tobytes()
        if len(self._held) > _MOST_HELD:
            if not self._file:
                self._file = _unnamed_file(self._folder)
                weakref.finalize(self, self._file.close)
            with _failures(self._folder):
                write_fully(self._file.fileno(), self._held)
            self._held = bytearray()

    def blocks(self) -> Iterator[Buffer]:
        """Ends it."""
        if self._file:
            with _failures(self._folder), self._file:
                self._file.seek(0)
                yield from iter(partial(self._file.read, BATCH_BYTES), b"")
        yield self._held


class Writer:
    """The data comes first, so the index waits until it is written."""

    def __init__(self, file: IO[bytes], folder: str) -> None:
        self._file, self._folder = file, folder
        self._index = Piece(folder)
        self.data_size = self._index_size = 0

    def add_data(self, data: Buffer) -> None:
        with _failures(self._folder):
            write_fully(self._file.fileno(), data)
        self.data_size += len(data)

    def add_index(self, items: Array) -> None:
        self._index.add(items)
        self._index_size += items.nbytes

    @contextmanager
    def section(self) -> Iterator[list[int]]:
        """Gives the offset and size of the index that is added within it, once it is left."""
        self.add_index(np.zeros(-self._index_size % _ALIGNMENT, np.uint8))
        place = [self._index_size]
        yield place
        place.append(self._index_size - place[0])

    def piece(self) -> Piece:
        """For another thread to fill."""
        return Piece(self._folder)

    def add_piece(self, piece: Piece) -> list[int]:
        with self.section() as place:
            for block in piece.blocks():
                self.add_index(np.frombuffer(block, np.uint8))
        return place

    def finish(self, facts: Facts) -> None:
        self.add_data(bytes(-self.data_size % _ALIGNMENT))
        starts = self.data_size, self.data_size + self._index_size
        checksum = crc32(struct.pack("<QQ", *starts))
        for block in self._index.blocks():
            self.add_data(block)
            checksum = crc32(block, checksum)
        text = json.dumps(facts).encode()
        self.add_data(text + _FOOTER.pack(*starts, crc32(text, checksum), FORMAT_VERSION, _MAGIC))


Build = Callable[[Writer], Facts]


class Listener(Reporter):
    """Passes all on, and keeps the warnings."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.heard: list[tuple[str, str]] | None = None

    def tell(self, kind: str, message: str) -> None:
        if self.heard is not None:
            self.heard.append((kind, message))
        (self.reporter.warn if kind == "warn" else self.reporter.left_out)(message)

    def warn(self, message: str) -> None:
        self.tell("warn", message)

    def left_out(self, message: str) -> None:
        self.tell("left_out", message)

    def note(self, message: str) -> None:
        self.reporter.note(message)

    def expect(self, size: int | None) -> None:
        self.reporter.expect(size)

    def advance(self, size: int) -> None:
        self.reporter.advance(size)


class Cache:
    """The entries that one source has open. Each repeats the warnings that building it gave."""

    def __init__(self, folder: str, listener: Listener | None = None) -> None:
        self.folder, self._listener = folder, listener or Listener(Reporter())
        self._entries: list[Entry] = []

    def entry(self, key: str | None, build: Build) -> Entry:
        """Of those who ask together, one builds it. Without a `key` it is this process's alone."""
        listener, is_built = self._listener, False

        def listening(writer: Writer) -> Facts:
            nonlocal is_built
            outer, listener.heard, is_built = listener.heard, [], True
            try:
                return {**build(writer), "warnings": list(dict.fromkeys(listener.heard))}
            finally:
                listener.heard = outer

        self._entries.append(entry := self._opened(key, listening))
        for kind, message in () if is_built else entry.facts["warnings"]:
            listener.tell(kind, message)
        return entry

    def require_untouched(self) -> None:
        for entry in self._entries:
            entry.require_untouched()

    def _opened(self, key: str | None, build: Build) -> Entry:
        if key is None:
            with _unnamed_file(self.folder) as file:
                return self._written(file, None, None, build)
        path = os.path.join(self.folder, f"{key}.v{FORMAT_VERSION}")
        if entry := _stored(path, key):
            return entry
        with self._locked(path):
            return _stored(path, key) or self._built(path, key, build)

    def _built(self, path: str, key: str, build: Build) -> Entry:
        staged = f"{path}.{os.urandom(6).hex()}.tmp"
        descriptor = _made_in(self.folder, partial(_open_private, staged, os.O_EXCL))
        try:
            with open(descriptor, "r+b", buffering=0) as file:
                entry = self._written(file, key, path, build)
            # No fsync: what a crash leaves torn fails its checksum, and is built again.
            with _failures(self.folder), suppress(FileNotFoundError):  # the cache was deleted
                os.replace(staged, path)
            return entry
        finally:
            with suppress(OSError):
                os.unlink(staged)

    def _written(self, file: IO[bytes], key: str | None, path: str | None, build: Build) -> Entry:
        writer = Writer(file, self.folder)
        writer.finish({**build(writer), "key": key})
        with _failures(self.folder):
            return Entry(os.dup(file.fileno()), key, path)

    @contextmanager
    def _locked(self, path: str) -> Iterator[None]:
        """A builder's death frees the lock. Where the file system has none, each builds its own."""
        name = f"{path}.lock"
        while True:
            descriptor = _made_in(self.folder, partial(_open_private, name))
            try:
                with _failures(self.folder):
                    is_locked = _lock(descriptor)
                if is_locked and not _is_named(descriptor, name):
                    continue
                try:
                    for left in glob.glob(f"{glob.escape(path)}.*.tmp") if is_locked else ():
                        with suppress(OSError):
                            os.unlink(left)
                    yield
                finally:
                    with suppress(OSError):
                        os.unlink(name)
                    with suppress(OSError):  # closing would not do, if another thread has forked
                        fcntl.flock(descriptor, fcntl.LOCK_UN)
                return
            finally:
                os.close(descriptor)


def _made_in(folder: str, make: Callable[[], Made]) -> Made:
    """The folder may have been deleted at any time, even just after it was made."""
    with _failures(folder):
        for _ in range(3):
            with suppress(FileNotFoundError):
                return make()
            os.makedirs(folder, 0o700, exist_ok=True)
        return make()


def _open_private(path: str, flags: int = 0) -> int:
    """Only its owner is known to be allowed to read the data."""
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)


def _unnamed_file(folder: str) -> IO[bytes]:
    return _made_in(folder, lambda: tempfile.TemporaryFile(dir=folder, buffering=0))


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
            raise
        return False
    return True


def _is_named(descriptor: int, path: str) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    return False


def _stored(path: str, key: str) -> Entry | None:
    with suppress(OSError, *MALFORMED):
        return Entry(os.open(path, os.O_RDONLY), key, path)
    return None


@contextmanager
def _failures(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write to the cache: {error.strerror}; choose another folder with cache="
        raise StorageError(cause, file=folder) from error
