"""Who may read a local file that a run makes: no one who could not read what it comes from."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from dscli.runtime.urls import is_url

_ACL = "system.posix_acl_access"


class _Model(NamedTuple):
    """What the files that are replaced or joined all allow."""

    path: str
    mode: int
    owner: int
    group: int


class Permissions(NamedTuple):
    readers: frozenset[int | None] = frozenset()
    """For each source that not everyone may read, the group that may, if there is one."""
    model: _Model | None = None

    @staticmethod
    def of(sources: Iterable[str]) -> "Permissions":
        """For what is made from these files or folders."""
        return Permissions(
            frozenset(
                status.st_gid if status.st_mode & stat.S_IRGRP else None
                for _, status in _statuses(sources)
                if not status.st_mode & stat.S_IROTH
            )
        )

    def like(self, older: Iterable[str]) -> "Permissions":
        """For a file that replaces or joins these, as far as they exist."""
        model = self.model
        for path, status in _statuses(older):
            mode = stat.S_IMODE(status.st_mode)
            model = model or _Model(path, mode, status.st_uid, status.st_gid)
            mode = mode if status.st_gid == model.group else _for_another_group(mode)
            model = model._replace(mode=model.mode & mode)
        return self._replace(model=model)

    @property
    def is_open(self) -> bool:
        return not self.readers and (not self.model or bool(self.model.mode & stat.S_IROTH))

    def first_mode(self, folder: str) -> int:
        """To make a file or a folder with, in an existing one. The umask still applies."""
        if self.model:  # until it has the model's group
            return 0o700
        if not self.readers:
            return 0o777
        parent = os.stat(folder)
        inherits = parent.st_mode & stat.S_ISGID or sys.platform != "linux"
        return self._limit(parent.st_gid if inherits else os.getegid())

    def _limit(self, group: int) -> int:
        return 0o7777 if not self.readers else 0o770 if self.readers == {group} else 0o700

    def give(self, path: str) -> None:
        """To a staged file, before it gets its name."""
        if is_url(path) or not (self.model or self.readers):
            return
        with suppress(OSError):  # not every file system has owners and modes
            if model := self.model:
                with suppress(OSError):  # only to a group of one's own
                    os.chown(path, -1, model.group)
            status = os.stat(path)
            mode = model.mode if model else stat.S_IMODE(status.st_mode)
            if model and status.st_gid != model.group:
                mode = _for_another_group(mode)
            mode &= self._limit(status.st_gid)
            if model and mode & stat.S_IRWXG:
                _copy_acl(model.path, path)
            os.chmod(path, mode)
            if model and not self.readers and status.st_uid != model.owner:
                os.chown(path, model.owner, -1)  # only root may


OPEN = Permissions()


def _statuses(paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Stores have rights of their own, and a pipe has none."""
    for path in paths:
        with suppress(OSError, ValueError):
            if not is_url(path) and stat.S_IFMT((status := os.stat(path)).st_mode) in (
                stat.S_IFREG,
                stat.S_IFDIR,
            ):
                yield path, status


def _for_another_group(mode: int) -> int:
    """Its members were among the others."""
    return mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3


def _copy_acl(model: str, path: str) -> None:
    """Where a file has one, the group's bits of its mode are for those whom it names."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(path, _ACL)
        with suppress(OSError):
            os.setxattr(path, _ACL, os.getxattr(model, _ACL))
