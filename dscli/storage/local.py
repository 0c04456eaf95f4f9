"""The local file system."""

import fcntl
import glob
import os
import shutil
import stat
import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

from dscli.batch.spool import write_fully
from dscli.kernel import Buffer
from dscli.runtime.errors import StorageError, storage_error
from dscli.runtime.signals import uninterrupted
from dscli.storage.base import TEMPORARY_PREFIX, Entry, Output, Store, appeared, file_changed
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.seekable import BufferedFile, SeekableFile


def _entry(path: str, status: os.stat_result) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, "folder")
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, "pipe")
    return Entry(path, "file", status.st_size, version_of(status))


def version_of(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_at(entry: Entry, offset: int, size: int) -> bytes:
    # Opening it for each read lets any number of files be interleaved.
    descriptor = os.open(entry.path, os.O_RDONLY)
    try:
        data = os.pread(descriptor, min(size, (entry.size or 1) - offset), offset)
        unchanged = version_of(os.fstat(descriptor)) == entry.version
    except OSError as error:
        raise storage_error(error, entry.path) from error
    finally:
        os.close(descriptor)
    if not unchanged:
        raise file_changed(entry.path)
    return data


class LocalStore(Store):
    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path, os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, folder: str) -> Sequence[Entry]:
        try:
            prefix = os.path.join(folder, "")
            return self._entries([prefix + name for name in os.listdir(folder or ".")])
        except (FileNotFoundError, NotADirectoryError):
            return []

    def glob(self, pattern: str) -> Sequence[Entry]:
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
        return BufferedFile(SeekableFile(partial(_read_at, entry), entry.size or 0))

    def identity(self, path: str) -> Hashable:
        # macOS gives the files of /dev/fd a device of their own.
        folder, _, name = path.rpartition("/")
        status = os.stat(int(name) if folder == "/dev/fd" and name.isdecimal() else path)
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


def temporary_path(folder: str, tag: str = "") -> str:
    return os.path.join(folder, f"{TEMPORARY_PREFIX}{tag}{os.urandom(6).hex()}.tmp")


def sync_file(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the bytes in the drive's cache
        with suppress(OSError):  # not every file system can
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: str) -> None:
    with suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)


class _TemporaryFile(DescriptorOutput):
    can_patch = True

    def __init__(self, folder: str, name: str, permissions: Permissions) -> None:
        self.path, mode = temporary_path(folder), permissions.first_mode(folder) & 0o666
        super().__init__(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), name)

    def close(self) -> None:
        try:
            sync_file(self.descriptor)
        except OSError as error:
            raise storage_error(error, self.name) from error
        super().close()


def _name_if_free(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # not every file system has hard links
        if os.path.lexists(target):
            raise FileExistsError from None
        os.replace(source, target)
    else:
        os.unlink(source)


class LocalTransaction:
    def __init__(self) -> None:
        self._files: list[_TemporaryFile] = []
        self._new_folders: list[str] = []

    def create(
        self, path: str, *, alone: bool = False, permissions: Permissions = OPEN
    ) -> _TemporaryFile:
        # Writing through a link replaces the file that it names, not the link.
        folder = os.path.dirname(os.path.realpath(path))
        try:
            with uninterrupted():
                self._files.append(self._create_in(folder, path, permissions))
        except OSError as error:
            raise storage_error(error, path) from error
        return self._files[-1]

    def _create_in(self, folder: str, path: str, permissions: Permissions) -> _TemporaryFile:
        with suppress(FileNotFoundError):  # a run that fails removes the folder that it made
            self._make_folder(folder)
            return _TemporaryFile(folder, path, permissions)
        self._make_folder(folder)
        return _TemporaryFile(folder, path, permissions)

    def _make_folder(self, folder: str) -> None:
        if not os.path.exists(folder):
            self._make_folder(os.path.dirname(folder))
            with suppress(FileExistsError):
                os.mkdir(folder)
                self._new_folders.append(folder)

    def staged(self, output: Output) -> str:
        assert isinstance(output, _TemporaryFile)
        return output.path

    def move(self, source: str, path: str) -> tuple[str, str]:
        target = os.path.realpath(path)
        if not os.path.samefile(os.path.dirname(source) or ".", os.path.dirname(target)):
            (beside := self.create(target, permissions=OPEN.like([source]))).close()
            source = shutil.move(source, beside.path)
        return source, target

    def complete(self, *, replace: bool) -> None:
        pass

    def publish(self, source: str, path: str, *, replace: bool) -> None:
        source, target = self.move(source, path)
        try:
            if replace:
                os.replace(source, target)
            else:
                _name_if_free(source, target)
        except FileExistsError:
            raise appeared(path) from None
        except OSError as error:
            raise storage_error(error, path) from error
        sync_folder(os.path.dirname(target))

    def keep(self) -> None:
        self._files, self._new_folders = [], []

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
            self.keep()
