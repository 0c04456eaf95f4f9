"""Reads at any offset of a remote file, in few requests and with few bytes to spare.

Columnar formats read many places of a file in turn, each from front to back. Each such *run* is
fetched further ahead the longer it grows. What is fetched and never read is held to a fifth of
what is read, so a reader that skips columns does not pay for them, whatever its format.
"""

from bisect import bisect_right, insort
from collections import OrderedDict, deque
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

from dscli.storage.base import Entry

_CACHE_BYTES = 64 << 20
_MOST_BLOCKS = 1 << 14
_MOST_RUNS = 1024
_LARGEST_REQUEST = 8 << 20
_FOOTER_BYTES = 1 << 16
_SMALL_BYTES = 1 << 14
"""So few bytes cost less than a request."""


class _Block(NamedTuple):
    start: int
    data: bytes
    run: int
    """The bytes of the blocks that lead up to it, and its own."""
    number: int
    """Among all fetches."""

    @property
    def stop(self) -> int:
        return self.start + len(self.data)


class BlockCache:
    """The blocks that were read last, of all files. A format opens its file more than once."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[tuple[Entry, int], _Block] = OrderedDict()
        self._starts: dict[Entry, list[int]] = {}
        self._size = 0
        self._lock = Lock()
        self.fetches = 0

    def around(self, entry: Entry, offset: int) -> tuple[_Block | None, int | None]:
        """The last block that starts at or before the offset, and the start of the next."""
        with self._lock:
            starts = self._starts.get(entry, [])
            at = bisect_right(starts, offset)
            block = self._blocks[entry, starts[at - 1]] if at else None
            if block and offset < block.stop:
                self._blocks.move_to_end((entry, block.start))
            return block, starts[at] if at < len(starts) else None

    def add(self, entry: Entry, start: int, data: bytes, run: int) -> _Block:
        with self._lock:
            self.fetches += 1
            block = _Block(start, data, run + len(data), self.fetches)
            if (entry, start) not in self._blocks:  # another thread may have been faster
                self._blocks[entry, start] = block
                insort(self._starts.setdefault(entry, []), start)
                self._size += len(data)
            while self._size > _CACHE_BYTES or len(self._blocks) > _MOST_BLOCKS:
                (owner, _), oldest = self._blocks.popitem(last=False)
                self._size -= len(oldest.data)
                self._starts[owner].remove(oldest.start)
                if not self._starts[owner]:
                    del self._starts[owner]
            return block


class RangeReader:
    def __init__(self, entry: Entry, fetch: Callable[[int, int], bytes], cache: BlockCache) -> None:
        self._entry, self._size = entry, entry.size or 0
        self._fetch = fetch
        self._cache = cache
        self._read = self._fetched = 0
        self._run_starts: deque[int] = deque(maxlen=_MOST_RUNS)
        """A run ends where another began, even if the cache has forgotten that."""

    def read_at(self, offset: int, size: int) -> bytes:
        block, following = self._cache.around(self._entry, offset)
        if not block or offset >= block.stop:
            ends = (start for start in self._run_starts if start > offset)
            block = self._load(offset, size, block, min((following or self._size, *ends)))
        if offset == block.start and block.run == len(block.data):
            self._run_starts.append(offset)
        data = block.data[offset - block.start : offset - block.start + size]
        self._read += len(data)
        return data

    def _load(self, offset: int, size: int, before: _Block | None, limit: int) -> _Block:
        run, ahead = 0, _SMALL_BYTES - size
        if before and offset - before.stop < _SMALL_BYTES:
            # As many runs share the cache as there were fetches since this one's last.
            run, runs = before.run, self._cache.fetches - before.number + 1
            ahead = max(ahead, min(run, _CACHE_BYTES // 2 // runs))
        allowed = _SMALL_BYTES + (self._read + size) // 5 - max(0, self._fetched - self._read)
        start, stop = offset, offset + min(size + max(0, min(ahead, allowed)), _LARGEST_REQUEST)
        if offset >= (footer := self._size - _FOOTER_BYTES):  # it is read from its end backwards
            start, stop = max(footer, before.stop if before else 0), self._size
        data = self._fetch(start, min(stop, limit))
        self._fetched += len(data)
        return self._cache.add(self._entry, start, data, run)
