"""Maps the files that are read most, while they fit in a part of --memory."""

import os
import threading
from contextlib import suppress
from weakref import WeakSet

from dscli.kernel import FileMap
from dscli.storage.local import version_of
from dscli.storage.source import Source

_BUSY = 1024
"""So many spans are read first, since a fault in a map reads far ahead on a cold disk."""
_LEAST_SIZE = 1 << 20
"""What a smaller file counts as: a process may have only so many maps."""


class LazyMap:
    """Of one local file. A mapped page is shared, and yet counts as each process's memory."""

    def __init__(self, source: Source) -> None:
        self._entry, self._room = source.entry, source.settings.memory // 4
        self._size = max(_LEAST_SIZE, source.entry.size or 0)
        self._spans_left = _BUSY
        self._map: FileMap | None = None

    def for_spans(self, count: int) -> FileMap | None:
        if self._spans_left > 0:
            with _lock:
                was_waiting, self._spans_left = self._spans_left > 0, self._spans_left - count
                if was_waiting and self._spans_left <= 0:
                    self._open()
        return self._map

    def _open(self) -> None:
        if self._size + sum(each._size for each in _mapped) > self._room:
            return
        # Reading reports what is wrong with the file.
        with suppress(OSError), open(self._entry.path, "rb", buffering=0) as file:
            if version_of(status := os.fstat(file.fileno())) == self._entry.version:
                self._map = FileMap(file.fileno(), status.st_size)
                _mapped.add(self)


_mapped: WeakSet[LazyMap] = WeakSet()
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
