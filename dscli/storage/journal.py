"""The file that locks a folder during a commit, and lists the steps, in case its run is killed.

A commit may span folders. Each has its own journal, whose steps stay inside it. The first folder
leads: its journal gets its steps last and is removed last, so it decides whether they all count.
"""

import json
import os
import shlex
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from dscli.runtime.errors import MALFORMED, DataError, StorageError
from dscli.runtime.urls import is_url, scheme_of, shown
from dscli.runtime.versions import require_readable
from dscli.storage.base import TEMPORARY_PREFIX, Committer, Move
from dscli.storage.store import store_for

FORMAT_VERSION = 2
"""Only a journal with a step that merges needs more than version 1."""
JOURNAL_NAME = "_commit.lock.dscli.json"
"""Shaped as a sidecar's name, so it is never taken for data, and a store's listing finds it."""
READER_PATIENCE = 3
"""Seconds for which a commit is taken to be running, where nothing can tell."""


@dataclass(frozen=True)
class Journal:
    folder: str
    id: str = ""
    """Of its commit. It is empty while the file is being written."""
    time: float = field(default_factory=time.time, compare=False)
    leader: str | None = None
    followers: tuple[str, ...] = ()
    moves: tuple[Move, ...] = ()
    stale: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return os.path.join(self.folder, JOURNAL_NAME)

    @property
    def has_steps(self) -> bool:
        return bool(self.moves or self.stale or self.followers)

    @property
    def merges(self) -> bool:
        return any(move.merges for move in self.moves)

    def may_change(self, names: set[str]) -> bool:
        moved = (path for move in self.moves for path in (move.source, move.target))
        return self.merges or not names.isdisjoint(map(os.path.basename, (*moved, *self.stale)))

    def to_bytes(self) -> bytes:
        def relative(path: str) -> str:
            return os.path.relpath(path, self.folder)

        moves = (
            move._replace(source=relative(move.source), target=relative(move.target))
            for move in self.moves
        )
        plain = {
            "format_version": FORMAT_VERSION if self.merges else 1,
            "id": self.id,
            "time": self.time,
            "leader": self.leader and relative(self.leader),
            "followers": list(map(relative, self.followers)),
            "moves": [move._asdict() for move in moves],
            "stale": list(map(relative, self.stale)),
        }
        return json.dumps(plain).encode() + b"\n"


def committer_for(path: str) -> Committer:
    if is_url(path):
        from dscli.storage.remote_commit import RemoteCommitter

        return RemoteCommitter(path)
    from dscli.storage.local_commit import LocalCommitter

    return LocalCommitter()


def canonical(folder: str) -> str:
    return folder.rstrip("/") if is_url(folder) else os.path.realpath(folder)


def has_journal(folder: str) -> bool:
    if is_url(folder) and scheme_of(folder) in ("http", "https", "hf"):
        return False
    entry = store_for(folder).stat(os.path.join(folder, JOURNAL_NAME))
    return bool(entry and (entry.size or not is_url(folder)))  # on a store, an empty one is free


def load_journal(folder: str) -> Journal | None:
    """`folder` is canonical."""
    path = os.path.join(folder, JOURNAL_NAME)
    if (content := committer_for(folder).read(path)) is None:
        return None
    if not content.endswith(b"\n"):  # no step is taken before the journal is whole
        return Journal(folder)
    try:
        plain = json.loads(content)
        require_readable(plain, FORMAT_VERSION, "the journal", path)
        if not plain["id"].isalnum():
            raise ValueError("bad id")
        moves = (
            Move(
                _inside(folder, move["source"]),
                folder if _merges(move) else _inside(folder, move["target"]),
                move["replaces"],
                None if move["offset"] is None else int(move["offset"]),
            )
            for move in plain["moves"]
        )
        return Journal(
            folder,
            plain["id"],
            float(plain["time"]),
            plain["leader"] and _beside(folder, plain["leader"]),
            tuple(_beside(folder, other) for other in plain["followers"]),
            tuple(moves),
            tuple(_inside(folder, name) for name in plain["stale"]),
        )
    except MALFORMED as error:
        raise DataError(f"the journal is damaged ({error!r}); {START_OVER}", file=path) from None


START_OVER = "the files that it names may mix old and new, so delete it and write them again"


def _merges(move: dict[str, str]) -> bool:
    return move["target"] == "." and move["source"].startswith(TEMPORARY_PREFIX)


def _inside(folder: str, name: str) -> str:
    """A journal may come with a downloaded folder, so it must not reach any other."""
    above, base = os.path.split(name)
    in_scratch = is_url(folder) and above.startswith(TEMPORARY_PREFIX) and "/" not in above
    if base in ("", ".", "..") or "\0" in name or (above and not in_scratch):
        raise ValueError(f"{name!r} leads out of the folder")
    return os.path.join(folder, name)


def _beside(folder: str, relative: str) -> str:
    scheme, mark, rest = folder.partition("://") if is_url(folder) else ("", "", folder)
    return scheme + mark + os.path.normpath(os.path.join(rest, relative))


def leading(journal: Journal) -> Journal:
    """The journal that decides. One that its leader does not know stands alone."""
    leader = load_journal(journal.leader) if journal.leader else None
    return leader if leader and leader.id in (journal.id, "") else journal


class UnfinishedCommitError(StorageError):
    """The journal and its staged files must stay."""

    @staticmethod
    def of(problem: str, folder: str, *, may_run: bool = False) -> "UnfinishedCommitError":
        advice = f"finish it with: dscli recover {shlex.quote(shown(folder) or '.')}"
        condition = "if its run has ended, " * may_run
        return UnfinishedCommitError(f"{problem}; {condition}{advice}", file=folder or ".")


class OvertakenError(StorageError):
    """A commit ran while a folder was being listed."""


class Waiting:
    """For the holder of a lock. It gives up only on one that is not known to be running."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._pause = 0.002
        self._first_seen: dict[str, float] = {}

    def is_over(self, journal: Journal) -> bool:
        now = time.time()
        since = min(journal.time, self._first_seen.setdefault(journal.id, now))
        return now - since > self._patience

    def pause(self, folder: str) -> None:
        time.sleep(self._pause)
        self._pause = min(2 * self._pause, 1 if is_url(folder) else 0.05)


def await_commits(paths: Iterable[str]) -> bool:
    """Refuses files that a killed commit names. True if it waited for one that was running."""
    names: dict[str, set[str]] = {}
    for path in paths:
        for each in (path, os.path.realpath(path)) if os.path.islink(path) else (path,):
            folder, name = os.path.split(each)
            names.setdefault(folder, set()).add(name)
    return any(await_commit(folder, inside) for folder, inside in names.items())


def await_commit(folder: str, names: set[str] | None = None) -> bool:
    """Likewise for these `names` in one folder, or for any."""
    if not has_journal(folder) or not (journal := load_journal(canonical(folder))):
        return False
    if not journal.has_steps or (names is not None and not journal.may_change(names)):
        return False
    waiting = Waiting(READER_PATIENCE)
    while True:
        leader = leading(journal)
        with committer_for(folder).seized(leader.path, leader.id) as holder:
            if load_journal(journal.folder) != journal:
                return True
        if holder == "dead":
            problem = "a write here was killed midway, so its files may mix old and new"
            raise UnfinishedCommitError.of(problem, folder)
        if holder == "unknown" and waiting.is_over(journal):
            problem = "a write here is midway, so its files may mix old and new"
            raise UnfinishedCommitError.of(problem, folder, may_run=True)
        waiting.pause(folder)
