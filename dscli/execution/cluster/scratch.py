"""A hidden folder on shared storage, which a run fills and then removes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dscli.runtime.errors import DscliError, StorageError, storage_error
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.signals import uninterrupted
from dscli.runtime.urls import is_url
from dscli.storage.base import TEMPORARY_PREFIX, Entry
from dscli.storage.journal import UnfinishedCommitError
from dscli.storage.permissions import Permissions
from dscli.storage.remote_commit import writable_store


@contextmanager
def scratch_folder(parent: str, permissions: Permissions) -> Iterator[str]:
    name = f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}"
    if is_url(parent):
        store, folder = writable_store(parent), os.path.join(parent, name)
        is_needed = False
        try:
            yield folder
        except UnfinishedCommitError:  # its journal names files in here
            is_needed = True
            raise
        finally:
            with uninterrupted(), suppress(DscliError):
                if not is_needed:
                    store.remove_folder(folder)
        return
    folder = os.path.join(os.path.abspath(parent), name)
    created, path = [], os.path.dirname(folder)
    while not os.path.exists(path):
        created.append(path)
        path = os.path.dirname(path)
    try:
        try:
            os.makedirs(above := os.path.dirname(folder), exist_ok=True)
            os.mkdir(folder, permissions.first_mode(above))
        except OSError as error:
            raise storage_error(error, parent) from error
        yield folder
    finally:
        with uninterrupted():
            shutil.rmtree(folder, ignore_errors=True)
            for path in created:
                with suppress(OSError):  # it holds the output
                    os.rmdir(path)


def new_path(folder: str) -> str:
    """A task that runs twice never touches its first file."""
    if not is_url(folder) and not os.path.isdir(folder):
        raise StorageError(
            "a worker cannot see this folder; it must be on shared storage", file=folder
        )
    return os.path.join(folder, os.urandom(8).hex())


def read_range(entry: Entry, start: int, stop: int) -> Iterator[bytes]:
    if is_url(entry.path):
        yield from writable_store(entry.path).read_range(entry, start, stop, BATCH_BYTES)
        return
    with open(entry.path, "rb", buffering=0) as file:
        file.seek(start)
        while start < stop and (chunk := file.read(min(BATCH_BYTES, stop - start))):
            start += len(chunk)
            yield chunk
