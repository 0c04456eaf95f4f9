"""Temporary copies of inputs that must be sought. Past a few, they share files."""

import threading
from collections.abc import Iterable
from typing import IO
from weakref import WeakSet

from dscli.batch.spool import ByteSpool
from dscli.kernel import Buffer
from dscli.runtime.settings import Settings

_MOST_FILES = 16


class _SharedSpool(ByteSpool):
    """It is closed once no copy is left in it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.tmp = settings.tmp
        self.writing = threading.Lock()


_spools: WeakSet[_SharedSpool] = WeakSet()
_choosing = threading.Lock()


def _spool_for(settings: Settings) -> _SharedSpool:
    with _choosing:
        idle = [each for each in _spools if each.tmp == settings.tmp and not each.writing.locked()]
        if len(_spools) < _MOST_FILES or not idle:
            idle = [_SharedSpool(settings)]
            _spools.update(idle)
        spool = min(idle, key=lambda each: each.size)
        spool.writing.acquire()
        return spool


class Copy:
    """The bytes lie in `file`, from `start` on."""

    def __init__(self, chunks: Iterable[Buffer], settings: Settings) -> None:
        self._spool = _spool_for(settings)
        self.file: IO[bytes] = self._spool.file
        try:
            self.start = self._spool.size
            for chunk in chunks:
                self._spool.append(chunk)
            self.size = self._spool.size - self.start
        except BaseException:
            with _choosing:
                _spools.discard(self._spool)  # a write may have stopped halfway
            raise
        finally:
            self._spool.writing.release()

    def read(self, offset: int, size: int) -> bytes:
        return self._spool.read(self.start + offset, min(size, self.size - offset))
