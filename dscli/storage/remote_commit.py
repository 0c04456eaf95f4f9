"""Locks and renames on a store, which has neither: a conditional write, and copies."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from dscli.runtime.errors import DscliError, StorageError
from dscli.runtime.urls import scheme_of
from dscli.storage.base import Holder, Move, Mover, is_temporary, read_only, requested
from dscli.storage.local_commit import seized_file, take_flock
from dscli.storage.remote import WritableStore
from dscli.storage.store import read_whole, store_for


def writable_store(url: str) -> WritableStore:
    store = store_for(url)
    if not isinstance(store, WritableStore):
        raise read_only(f"{scheme_of(url)}://")
    return store


def _beacon(id: str) -> str:
    """A local file that a run keeps locked, so that at least its own machine can see it die."""
    return os.path.join(tempfile.gettempdir(), f"dscli-{id}.lock")


def _remove_beacon(id: str) -> None:
    with suppress(OSError):
        os.unlink(_beacon(id))


class RemoteCommitter:
    def __init__(self, url: str) -> None:
        store = store_for(url)
        assert isinstance(store, WritableStore)
        self._store = store
        self._is_locked = False

    def lock(
        self, path: str, content: bytes, id: str, leads: bool
    ) -> AbstractContextManager[object] | None:
        if (entry := self._store.current(path)) and entry.size:
            return None
        self._store.require_replacing(os.path.dirname(path))
        with ExitStack() as life:
            if leads:
                life.enter_context(self._shining(id))
            # A request that is sent again meets its own first success.
            self._is_locked = self._store.claim(path, content, entry) or self.read(path) == content
            return life.pop_all() if self._is_locked else None

    @contextmanager
    def _shining(self, id: str) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(OSError):
                take_flock(stack.enter_context(open(_beacon(id), "xb")).fileno(), wait=True)
            try:
                yield
            finally:
                if not self._is_locked:
                    _remove_beacon(id)

    @contextmanager
    def seized(self, path: str, id: str) -> Iterator[Holder]:
        with seized_file(_beacon(id)) as holder:
            yield holder or "unknown"

    def read(self, path: str) -> bytes | None:
        while (entry := self._store.current(path)) and entry.size:
            try:
                return read_whole(entry)
            except StorageError:
                if self._store.current(path) == entry:
                    raise
        return None

    def write(self, path: str, content: bytes, leads: bool) -> None:
        self._store.put(path, content)

    def unlock(self, path: str) -> None:
        try:
            self._store.remove([path])
        except StorageError:  # without the right to delete, an empty lock is a free one
            self._store.require_replacing(os.path.dirname(path))
            self._store.put(path, b"")
        self._is_locked = False

    def changes(self, id: str, mover: Mover | None) -> "_Copies":
        return _Copies(self._store, mover)

    def sweep(self, folders: Sequence[str], moves: Sequence[Move], id: str) -> None:
        _remove_beacon(id)
        with suppress(StorageError):
            sources = (move.source for move in _by_file(self._store, moves))
            self._store.remove(list(filter(is_temporary, sources)))


def _by_file(store: WritableStore, moves: Sequence[Move]) -> Iterator[Move]:
    for move in moves:
        if not move.merges:
            yield move
            continue
        for entry in store.files_below(move.source):
            yield Move(entry.path, move.target + entry.path[len(move.source) :], move.replaces)


class _Copies:
    """Staged sources outlive the journal, so any copy can be made again."""

    def __init__(self, store: WritableStore, mover: Mover | None) -> None:
        self._store = store
        self._mover = mover or self._copy
        self._moves: list[Move] = []
        self._has_removed = False

    def move(self, moves: Sequence[Move]) -> None:
        self._moves += (moves := list(_by_file(self._store, moves)))
        if moves:
            self._mover(moves)

    def _copy(self, moves: Sequence[Move]) -> None:
        failures: list[DscliError] = []

        def copy(move: Move) -> None:
            try:
                if not failures:
                    self._store.publish(move.source, move.target)
            except DscliError as error:  # raised once no copy is under way
                failures.append(error)

        for _ in requested(copy, moves):
            pass
        if failures:
            raise failures[0]

    def remove(self, paths: Sequence[str]) -> None:
        renamed = (move.source for move in self._moves if not is_temporary(move.source))
        if paths := [*paths, *renamed]:
            self._has_removed = True
            self._store.remove(paths)

    def undo(self) -> bool:
        if self._has_removed or any(move.replaces or self._store.renames for move in self._moves):
            return False
        self._store.remove([move.target for move in self._moves])
        return True

    def conclude(self) -> None:
        pass
