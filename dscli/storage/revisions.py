"""Which commit a branch of the Hugging Face Hub stands for. It may move, so a run asks once.

A *pinned* URL, `hf://COMMIT:N@datasets/…`, has its `Pin` where another has a password. So it is
shown as it was written, and reads the same bytes in any process.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from dscli.storage.base import Entry

Commits = dict[str, str]
"""By repository and revision."""

_PINNED = re.compile(r"(?i)hf://(\w+):(\d+)@")
_holders: ContextVar[tuple[Commits, ...]] = ContextVar("holders", default=())


@contextmanager
def holding(commits: Commits) -> Iterator[None]:
    """In the block, a revision is what `commits` says, or else what a block around it has found.

    What the block uses is added to them. Outside any block, each look asks the Hub again.
    """
    token = _holders.set((commits, *_holders.get()))
    try:
        yield
    finally:
        _holders.reset(token)


def held(name: str) -> str | None:
    return next((commits[name] for commits in _holders.get() if name in commits), None)


def hold(name: str, commit: str) -> str:
    """Gives the commit that counts, which another thread may have held first."""
    for commits in _holders.get():
        commits.setdefault(name, commit)
    return held(name) or commit


class Pin(NamedTuple):
    commit: str
    slashes: int
    """Those in the revision as it is written, which tell where the path starts."""

    def put_in(self, url: str) -> str:
        return url.replace("://", f"://{self.commit}:{self.slashes}@", 1)


def pin_of(url: str) -> Pin | None:
    return Pin(match[1], int(match[2])) if (match := _PINNED.match(url)) else None


def revision_of(entry: Entry) -> str | None:
    """The commit at which an input is read, or None in a store that has no revisions.

    It takes no request. `entry.version` follows the file's content alone, whatever the commit.
    """
    return pin.commit if (pin := pin_of(entry.access or "")) else None
