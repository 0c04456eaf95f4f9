"""Locks and renames on the local file system."""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice

from dscli.batch.spool import write_fully
from dscli.runtime.errors import StorageError, storage_error
from dscli.runtime.settings import BATCH_BYTES
from dscli.storage.base import TEMPORARY_PREFIX, Holder, Move, Mover
from dscli.storage.local import sync_file, sync_folder, temporary_path

_MERGED_AT_ONCE = 4096


def take_flock(descriptor: int, *, wait: bool) -> Holder:
    """What it shows of an earlier holder: the system frees a lock however its run ends."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return "alive"
    except OSError:  # not every file system has locks
        return "unknown"
    return "dead"


def _is_at(descriptor: int, path: str) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    return False


@contextmanager
def seized_file(path: str) -> Iterator[Holder | None]:
    """None if there is no such file."""
    mode = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY  # NFS locks only for writers
    try:
        descriptor = os.open(path, mode | os.O_NOFOLLOW)
    except FileNotFoundError:
        yield None
        return
    try:
        holder = take_flock(descriptor, wait=False)
        yield holder if _is_at(descriptor, path) else None
    finally:
        os.close(descriptor)


class LocalCommitter:
    def lock(
        self, path: str, content: bytes, id: str, leads: bool
    ) -> AbstractContextManager[object] | None:
        with ExitStack() as life:
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
            except FileExistsError:
                return None
            life.callback(os.close, descriptor)
            take_flock(descriptor, wait=True)
            if not _is_at(descriptor, path):  # until then, it looked abandoned
                return None
            with suppress(OSError):  # every reader of the folder must be able to look
                os.fchmod(descriptor, stat.S_IMODE(os.fstat(descriptor).st_mode) | 0o444)
            try:
                write_fully(descriptor, content)
            except OSError as error:
                os.unlink(path)
                raise storage_error(error, path) from error
            return life.pop_all() if leads else ExitStack()

    @contextmanager
    def seized(self, path: str, id: str) -> Iterator[Holder]:
        with seized_file(path) as holder:
            yield holder or "alive"

    def read(self, path: str) -> bytes | None:
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: str, content: bytes, leads: bool) -> None:
        try:
            with open(path, "r+b", buffering=0) as file:
                if not leads:  # half written, it would look abandoned
                    take_flock(file.fileno(), wait=True)
                file.truncate(0)
                write_fully(file.fileno(), content)
                sync_file(file.fileno())
        except OSError as error:
            raise storage_error(error, path) from error
        sync_folder(os.path.dirname(path))

    def unlock(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path)

    def changes(self, id: str, mover: Mover | None) -> "_Renames":
        return _Renames(id)

    def sweep(self, folders: Sequence[str], moves: Sequence[Move], id: str) -> None:
        for folder in folders:
            for name in os.listdir(folder):
                if name.startswith(TEMPORARY_PREFIX + id):
                    _discard(os.path.join(folder, name))


def _discard(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        if os.path.isdir(path):
            shutil.rmtree(path, ignore_errors=True)


def _some_names(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, _MERGED_AT_ONCE)]


def _unmerge(source: str, target: str, older: str, log: str) -> None:
    os.makedirs(source, 0o700, exist_ok=True)
    with open(log, "rb") as lines:
        for name in (name for line in lines if line.endswith(b"\n") for name in json.loads(line)):
            staged, path, old = (os.path.join(each, name) for each in (source, target, older))
            if not os.path.lexists(staged):
                os.replace(path, staged)
            if os.path.lexists(old):
                os.replace(old, path)


class _Renames:
    """Undoing puts each source back first, so that the journal holds at every moment."""

    def __init__(self, id: str) -> None:
        self._id = id
        self._undoing: list[Callable[[], None]] = []
        self._can_undo = True
        self._aside: list[str] = []
        self._folders: set[str] = set()

    def _spare_name(self, path: str) -> str:
        self._aside.append(temporary_path(os.path.dirname(path), self._id))
        return self._aside[-1]

    def _rename(self, source: str, target: str) -> None:
        os.replace(source, target)
        self._undoing.append(partial(os.replace, target, source))
        self._folders.add(os.path.dirname(target))

    def move(self, moves: Sequence[Move]) -> None:
        for move in moves:
            try:
                if move.merges:
                    self._merge(move.source, move.target)
                elif move.offset is None:
                    self._replace(move)
                else:
                    self._extend(move, move.offset)
            except OSError as error:
                raise storage_error(error, move.target) from error

    def _replace(self, move: Move) -> None:
        is_lost = False
        if os.path.lexists(move.target):
            try:
                os.link(move.target, older := self._spare_name(move.target), follow_symlinks=False)
                self._undoing.append(partial(os.replace, older, move.target))
            except OSError:  # not every file system has hard links
                is_lost = True
        self._rename(move.source, move.target)
        self._can_undo &= not is_lost

    def _merge(self, source: str, target: str) -> None:
        """What it would take to undo this is kept on disk, since there may be millions of files."""
        if os.path.islink(source):  # a journal may come with a downloaded folder
            raise StorageError("a staged folder is a link", file=source)
        os.mkdir(aside := self._spare_name(source), 0o700)
        os.mkdir(older := os.path.join(aside, "older"))
        self._folders.add(target)
        with open(log := os.path.join(aside, "names"), "wb", buffering=0) as names:
            self._undoing.append(partial(_unmerge, source, target, older, log))
            while some := _some_names(source):
                write_fully(names.fileno(), json.dumps(some).encode() + b"\n")
                for name in some:
                    if os.path.lexists(path := os.path.join(target, name)):
                        if stat.S_ISDIR(os.lstat(path).st_mode):
                            raise StorageError("a folder has taken this name", file=path)
                        os.replace(path, os.path.join(older, name))
                    os.replace(os.path.join(source, name), path)
        os.rmdir(source)

    def _extend(self, move: Move, offset: int) -> None:
        """It goes on after what a killed run had added, and never writes over anything."""
        with (
            open(os.open(move.source, os.O_RDONLY | os.O_NOFOLLOW), "rb") as source,
            open(os.open(move.target, os.O_RDWR | os.O_NOFOLLOW), "r+b", buffering=0) as target,
        ):
            is_intact = target.seek(0, os.SEEK_END) >= offset
            target.seek(offset)
            while is_intact and (added := target.read(BATCH_BYTES)):
                is_intact = added == source.read(len(added))
            if not is_intact:
                cause = (
                    f"something else changed it during an append; it had {offset} bytes before, "
                    f"and the new records are in {os.path.basename(move.source)}"
                )
                raise StorageError(cause, file=move.target)
            self._undoing.append(partial(os.truncate, move.target, offset))
            while chunk := source.read(BATCH_BYTES):
                write_fully(target.fileno(), chunk)
            sync_file(target.fileno())
        self.remove([move.source])

    def remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            self._rename(path, self._spare_name(path))

    def undo(self) -> bool:
        while self._can_undo and self._undoing:
            self._undoing.pop()()
        return self._can_undo

    def conclude(self) -> None:
        for folder in self._folders:
            sync_folder(folder)
        for path in self._aside:
            _discard(path)
