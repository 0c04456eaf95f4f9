"""The local file system."""

import io
import os
import stat
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

from dscli.kernel import Buffer
from dscli.runtime.errors import StorageError, storage_error
from dscli.runtime.signals import uninterrupted
from dscli.storage.base import Entry, Output
from dscli.storage.seekable import SeekableFile
from dscli.stream.spool import write_fully


def _entry(path: str, status: os.stat_result) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, "folder")
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, "pipe")
    return Entry(path, "file", status.st_size, (status.st_ino, status.st_size, status.st_mtime_ns))


def _read_at(entry: Entry, offset: int, size: int) -> bytes:
    # Opening it for each read lets any number of files be interleaved.
    descriptor = os.open(entry.path, os.O_RDONLY)
    try:
        data = os.pread(descriptor, min(size, (entry.size or 1) - offset), offset)
        unchanged = _entry(entry.path, os.fstat(descriptor)) == entry
    except OSError as error:
        raise storage_error(error, entry.path) from error
    finally:
        os.close(descriptor)
    if not unchanged:
        raise StorageError("the file changed while it was being read", file=entry.path)
    return data


class LocalStore:
    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path, os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, folder: str) -> Sequence[Entry]:
        try:
            return self._entries([os.path.join(folder, name) for name in os.listdir(folder or ".")])
        except (FileNotFoundError, NotADirectoryError):
            return []

    def glob(self, pattern: str) -> Sequence[Entry]:
        import glob

        return self._entries(glob.glob(pattern, recursive=True))

    def _entries(self, paths: Sequence[str]) -> Sequence[Entry]:
        # A dangling link stays listed, so that reading it fails instead of skipping it.
        return [self.stat(path) or Entry(path, "file", 0) for path in paths]

    def chunks(self, entry: Entry, size: int) -> Iterator[bytes]:
        offset = 0
        while True:
            chunk = _read_at(entry, offset, size)
            if chunk and not entry.size:
                cause = "its file system says that it is empty, but it is not; pipe it in with cat"
                raise StorageError(cause, file=entry.path)
            offset += len(chunk)
            if chunk:
                yield chunk
            if not chunk or offset == entry.size:
                return

    def open(self, entry: Entry) -> IO[bytes]:
        return io.BufferedReader(SeekableFile(partial(_read_at, entry), entry.size or 0))

    def identity(self, path: str) -> Hashable:
        status = os.stat(path)
        return status.st_dev, status.st_ino

    def begin(self) -> "LocalTransaction":
        return LocalTransaction()


LOCAL = LocalStore()


class DescriptorOutput(Output):
    """Writes in place: to stdout, a device or a named pipe."""

    def __init__(self, descriptor: int, name: str) -> None:
        self.descriptor = descriptor
        self.name = name

    def write(self, data: Buffer) -> None:
        try:
            write_fully(self.descriptor, data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise storage_error(error, self.name) from error

    def patch_start(self, data: bytes) -> None:
        os.pwrite(self.descriptor, data, 0)

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


def _temporary_path(folder: str) -> str:
    return os.path.join(folder, f".dscli-{os.urandom(6).hex()}.tmp")


class _TemporaryFile(DescriptorOutput):
    can_patch = True

    def __init__(self, folder: str, name: str) -> None:
        self.path = _temporary_path(folder)
        super().__init__(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), name)

    def close(self) -> None:
        try:
            os.fsync(self.descriptor)
        except OSError as error:
            raise storage_error(error, self.name) from error
        super().close()


class _Renames:
    """Changes to final names, which are undone if a later one fails."""

    def __init__(self) -> None:
        self.folders: set[str] = set()
        self._added: list[str] = []
        self._older: dict[str, str] = {}

    def name(self, file: Output, path: str) -> None:
        assert isinstance(file, _TemporaryFile)
        target = os.path.realpath(path) if file.name == path else os.path.abspath(path)
        is_new = not os.path.lexists(target)
        if not is_new:
            with suppress(OSError):
                os.chmod(file.path, stat.S_IMODE(os.stat(target).st_mode))
            with suppress(OSError):  # not every file system has hard links
                older = _temporary_path(os.path.dirname(target))
                os.link(target, older, follow_symlinks=False)
                self._older.setdefault(target, older)
        try:
            os.replace(file.path, target)
        except OSError as error:
            raise storage_error(error, path) from error
        self._added += [target] * is_new
        self.folders.add(os.path.dirname(target))

    def remove(self, path: str) -> None:
        older = _temporary_path(os.path.dirname(path))
        os.rename(path, older)
        self._older[path] = older

    def __enter__(self) -> "_Renames":
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        for path in self._added if failure else ():
            with suppress(OSError):
                os.unlink(path)
        for path, older in self._older.items():
            with suppress(OSError):
                if failure:
                    os.replace(older, path)
                os.unlink(older)


class LocalTransaction:
    def __init__(self) -> None:
        self._files: list[_TemporaryFile] = []
        self._new_folders: list[str] = []

    def create(self, path: str, *, final: bool = True) -> _TemporaryFile:
        # Writing through a link replaces the file that it names, not the link.
        folder = os.path.dirname(os.path.realpath(path) if final else os.path.abspath(path))
        try:
            with uninterrupted():
                self._make_folder(folder)
                self._files.append(_TemporaryFile(folder, path))
        except OSError as error:
            raise storage_error(error, path) from error
        return self._files[-1]

    def _make_folder(self, folder: str) -> None:
        if not os.path.exists(folder):
            self._make_folder(os.path.dirname(folder))
            with suppress(FileExistsError):
                os.mkdir(folder)
                self._new_folders.append(folder)

    def commit(
        self, files: Mapping[str, Output], stale: Sequence[str], metadata: Mapping[str, bytes]
    ) -> None:
        last = {path: self.create(path) for path in metadata}
        for path, file in last.items():
            file.write(metadata[path])
            file.close()
        with uninterrupted(), _Renames() as renames:
            for path, output in files.items():
                renames.name(output, path)
            for path in stale:
                renames.remove(path)
            for path, file in last.items():
                renames.name(file, path)
            self._files, self._new_folders = [], []
        for folder in renames.folders:
            with suppress(OSError):  # not every file system can sync a folder
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def abort(self) -> None:
        with uninterrupted():
            for file in self._files:
                with suppress(OSError):
                    DescriptorOutput.close(file)
                with suppress(OSError):
                    os.unlink(file.path)
            for folder in reversed(self._new_folders):
                with suppress(OSError):
                    os.rmdir(folder)
            self._files, self._new_folders = [], []
