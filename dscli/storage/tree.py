"""Every file below a folder, for folders of very many small files."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator

from dscli.runtime.errors import DataError, StorageError, storage_error
from dscli.runtime.settings import format_size
from dscli.runtime.urls import is_url, shown
from dscli.storage.base import file_changed, requested
from dscli.storage.journal import JOURNAL_NAME, OvertakenError, await_commit
from dscli.storage.store import existing, read_whole, store_for


def walk(folder: str, skips: Callable[[str], bool]) -> Generator[str, None, None]:
    """The files' paths within it, in no order. It neither opens nor stats them."""
    if not is_url(folder):
        yield from _walk_local(folder, "", skips, ())
        return
    from dscli.storage.remote import RemoteStore

    store, start = store_for(folder), len(shown(folder).rstrip("/")) + 1
    assert isinstance(store, RemoteStore)
    for entry in store.files_below(folder):
        names = entry.path[start:].split("/")
        if names[-1] == JOURNAL_NAME:
            _await_commit(os.path.dirname(entry.path))
        elif not any(map(skips, names)):
            yield entry.path[start:]


def _await_commit(folder: str) -> None:
    if await_commit(folder):
        raise OvertakenError("its files changed while they were being listed", file=folder)


def _walk_local(
    folder: str, prefix: str, skips: Callable[[str], bool], above: tuple[tuple[int, int], ...]
) -> Iterator[str]:
    status = os.stat(folder)
    if (identity := (status.st_dev, status.st_ino)) in above:
        raise StorageError("this link leads back to a folder above it", file=folder)
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name == JOURNAL_NAME:
                _await_commit(folder)
            elif skips(entry.name):
                continue
            elif entry.is_dir():
                inner = f"{prefix}{entry.name}/"
                yield from _walk_local(entry.path, inner, skips, (*above, identity))
            elif entry.is_file() or not os.path.exists(entry.path):  # a dangling link must fail
                yield prefix + entry.name


def subfolders(folder: str) -> list[str]:
    """The names of those directly in it."""
    if is_url(folder):
        listed = store_for(folder).list(folder)
        return [os.path.basename(entry.path) for entry in listed if entry.kind == "folder"]
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_dir()]


def contents(paths: Iterable[str], remote: bool, limit: int) -> Iterator[bytes]:
    """Each file whole, in order."""
    if remote:
        return requested(lambda path: _read_remote(path, limit), paths)
    return (_read_local(path, limit) for path in paths)


def _read_remote(path: str, limit: int) -> bytes:
    entry = existing(path)
    _require_within(entry.size or 0, limit, path)
    return read_whole(entry)


def _read_local(path: str, limit: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            _require_within(size, limit, path)
            content = file.readall()
    except OSError as error:
        raise storage_error(error, path) from error
    if len(content) != size:
        raise file_changed(path)
    return content


def _require_within(size: int, limit: int, path: str) -> None:
    if size > limit:
        cause = f"the file is larger than {format_size(limit)}; --max-record-size raises the limit"
        raise DataError(cause, file=path)
