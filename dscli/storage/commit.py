"""Gives staged files their names under a lock, so that whoever comes next can finish the job."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from time import time
from typing import Literal

from dscli.runtime.errors import DscliError, StorageError, storage_error
from dscli.runtime.signals import uninterrupted
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url, shown
from dscli.storage.base import PARALLEL_REQUESTS, Changes, Move, Mover, Transaction, is_temporary
from dscli.storage.journal import (
    START_OVER,
    Journal,
    UnfinishedCommitError,
    Waiting,
    canonical,
    committer_for,
    has_journal,
    leading,
    load_journal,
)
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.store import store_for

WRITER_PATIENCE = 30
"""Seconds for which one commit is waited for, where nothing can tell whether it is running."""

Outcome = Literal["absent", "finished", "discarded", "alive", "unknown"]


class Commit:
    def __init__(self, tell: Callable[[str], None]) -> None:
        """`tell` hears of each killed commit that had to be finished first."""
        self._tell = tell
        self._id = ""
        self._held: list[Journal] = []
        self._unfinished = False

    def clear(self, folder: str) -> None:
        """Finishes what a killed run left, but does not wait for one that may be running."""
        if has_journal(folder):
            self._clear(folder, Waiting(WRITER_PATIENCE))

    def _clear(self, folder: str, waiting: Waiting) -> bool:
        outcome = recover(folder)
        if outcome == "finished":
            self._tell(
                f"{shown(folder) or '.'}: finished an earlier write, which was killed midway"
            )
        journal = load_journal(canonical(folder)) if outcome == "unknown" else None
        if journal and waiting.is_over(journal):
            problem = f"another write has held this folder for over {WRITER_PATIENCE} seconds"
            raise UnfinishedCommitError.of(problem, folder, may_run=True)
        return outcome not in ("alive", "unknown")

    @contextmanager
    def holding(self, folders: Iterable[str]) -> Iterator[None]:
        """No other run commits in these folders meanwhile. Locks are taken in one order."""
        wanted = {canonical(folder): folder for folder in folders}
        with ExitStack() as releases:
            for folder in sorted(wanted.keys() - {journal.folder for journal in self._held}):
                waiting = Waiting(WRITER_PATIENCE)
                while not self._lock(folder, releases):
                    if not self._clear(wanted[folder], waiting):
                        waiting.pause(folder)
            yield

    def _lock(self, folder: str, releases: ExitStack) -> bool:
        leader = self._held[0].folder if self._held else None
        self._id = self._id if leader else os.urandom(8).hex()
        journal, committer = Journal(folder, self._id, leader=leader), committer_for(folder)

        def release() -> None:
            self._held.pop()
            if not self._unfinished:
                with uninterrupted():
                    committer.unlock(journal.path)

        with uninterrupted():
            if not (life := committer.lock(journal.path, journal.to_bytes(), self._id, not leader)):
                return False
            releases.enter_context(life)
            self._held.append(journal)
            releases.callback(release)
        return True

    def publish(
        self,
        transaction: Transaction,
        files: Mapping[str, str],
        existing: Collection[str],
        metadata: Mapping[str, bytes],
        *,
        force: bool = True,
        offsets: Mapping[str, int] = {},
        mover: Mover | None = None,
        permissions: Callable[[str], Permissions] = lambda path: OPEN.like([path]),
        prepared: Sequence[Move] = (),
    ) -> None:
        """Names the `files`, each from its source, writes `metadata`, and removes the other
        `existing` files. One with an offset is added to the end of its namesake of that size.

        The `prepared` steps, whose paths are canonical, are taken too.
        """
        for path, source in files.items():
            if is_temporary(source):
                permissions(path).give(source)
        kept = {*files, *files.values(), *metadata}
        stale = [path for path in existing if path not in kept]
        if len(files) == 1 and not (stale or metadata or prepared or self._held):
            [(path, source)] = files.items()
            transaction.publish(source, path, replace=force)
            return
        sources = {path: source for path, source in files.items() if path != source}
        for path, content in metadata.items():
            output = transaction.create(path, permissions=(own := permissions(path)))
            output.write(content)
            output.close()
            sources[path] = transaction.staged(output)
            own.give(sources[path])
        old = _versions(sources.keys() & {*existing, *metadata})
        canonical_folder = cache(canonical)

        def real(path: str) -> str:
            folder, name = os.path.split(path)
            return os.path.join(canonical_folder(folder), name)

        moves = list(prepared)
        for path, source in sources.items():
            ready, target = transaction.move(source, path)
            moves.append(Move(real(ready), real(target), old.get(path), offsets.get(path)))
        stale = list(map(real, stale))
        folders = (*map(_folder_of, moves), *map(os.path.dirname, stale))
        with self.holding(set(folders)), uninterrupted():
            self._run(transaction, moves, stale, force, mover)

    def _run(
        self,
        transaction: Transaction,
        moves: Sequence[Move],
        stale: Sequence[str],
        force: bool,
        mover: Mover | None,
    ) -> None:
        leader = self._held[0]
        committer = committer_for(leader.folder)
        changes = committer.changes(self._id, mover)
        is_atomic = len(moves) + len(stale) < 2 and not any(
            move.merges or move.offset is not None for move in moves
        )
        try:
            for journal in () if is_atomic else reversed(self._with_steps(moves, stale)):
                committer.write(journal.path, journal.to_bytes(), not journal.leader)
            _apply(changes, moves, stale)
            transaction.complete(replace=force)
        except BaseException as error:
            # From here on the journal's steps count, unless they are taken back.
            self._unfinished = not is_atomic
            with suppress(OSError, DscliError):
                if changes.undo() and self._unfinished:
                    committer.write(leader.path, leader.to_bytes(), True)
                    self._unfinished = False
            if not self._unfinished:
                changes.conclude()
                raise
            transaction.keep()
            cause = storage_error(error) if isinstance(error, OSError) else error
            problem = f"a write here failed midway ({cause})"
            raise UnfinishedCommitError.of(problem, leader.folder) from error
        changes.conclude()

    def _with_steps(self, moves: Sequence[Move], stale: Sequence[str]) -> list[Journal]:
        steps: dict[str, tuple[list[Move], list[str]]] = {
            journal.folder: ([], []) for journal in self._held
        }
        for move in moves:
            steps[_folder_of(move)][0].append(move)
        for path in stale:
            steps[os.path.dirname(path)][1].append(path)
        leader, *others = (
            replace(journal, time=time(), moves=tuple(own), stale=tuple(removed))
            for journal, (own, removed) in zip(self._held, steps.values(), strict=True)
        )
        return [replace(leader, followers=tuple(other.folder for other in others)), *others]


def _folder_of(move: Move) -> str:
    return move.target if move.merges else os.path.dirname(move.target)


def _versions(paths: Collection[str]) -> dict[str, str]:
    """Of those that exist."""
    threads = PARALLEL_REQUESTS if any(map(is_url, paths)) else 1
    found = ordered_map(lambda path: store_for(path).stat(path), paths, threads, purpose="request")
    return {path: str(entry.version) for path, entry in zip(paths, found, strict=True) if entry}


def _apply(changes: Changes, moves: Sequence[Move], stale: Sequence[str]) -> None:
    """The last file is the metadata that tells other programs that the rest are there."""
    changes.move(moves[:-1])
    changes.move(moves[-1:])
    changes.remove(stale)


def recover(folder: str, *, presume_dead: bool = False) -> Outcome:
    """Finishes the commit that a dead run left in a folder, or discards one that never began."""
    while found := load_journal(canonical(folder)):
        journal = leading(found)
        with committer_for(folder).seized(journal.path, journal.id) as holder:
            if load_journal(journal.folder) != journal:
                continue
            if holder == "alive" or (holder == "unknown" and not presume_dead):
                return holder
            with uninterrupted():
                has_begun = _finish(journal)
        if has_begun or found is journal:
            return "finished" if has_begun else "discarded"
    return "absent"


def _finish(leader: Journal) -> bool:
    others = (load_journal(folder) for folder in leader.followers)
    journals = [leader, *(each for each in others if each and each.id == leader.id)]
    moves = [move for journal in journals for move in journal.moves]
    stale = [path for journal in journals for path in journal.stale]
    found = _versions({path for move in moves for path in (move.source, move.target)})
    pending = [move for move in moves if move.source in found]
    # A follower without its leader counts only if it shows steps taken: its folder was moved.
    has_begun = len(pending) < len(moves) if leader.leader else leader.has_steps
    committer = committer_for(leader.folder)
    changes = committer.changes(leader.id, None)
    if has_begun:
        for move in moves:
            if move.source not in found and found.get(move.target) in (None, move.replaces):
                lost = f"the write cannot be finished, as {os.path.basename(move.source)} is gone"
                raise StorageError(f"{lost}; {START_OVER}", file=leader.path)
        _apply(changes, pending, [path for path in stale if store_for(path).stat(path)])
    changes.conclude()
    for journal in reversed(journals):
        committer.unlock(journal.path)
    committer.sweep([journal.folder for journal in journals], pending, leader.id)
    return has_begun
