"""Reads files ahead of the stream, on threads."""

import threading
from collections import deque
from collections.abc import Iterator

from dscli.batch.batches import PAUSE, MixedBatches
from dscli.batch.columns import Batch
from dscli.runtime.threads import Pool

_QUIET_SECONDS = 0.02


class ReadAhead:
    """Keeps up to `depth` batches or `room` bytes ready. It takes a thread only to read one."""

    def __init__(
        self,
        batches: MixedBatches,
        pool: Pool | None,
        depth: int,
        room: int,
        changed: threading.Condition,
    ) -> None:
        """A pipe may block for ever, so it is given no `pool` and gets a thread of its own."""
        self.is_live = pool is None
        self._batches = batches
        self._pool = pool or Pool(1)
        self._depth = depth
        self._room = room
        self._changed = changed
        self._ready: deque[Batch] = deque()
        self._end: BaseException | None = None
        self._running = self._closed = self._paused = False
        with changed:
            self._start(depth)

    @property
    def is_ready(self) -> bool:
        return bool(self._ready or self._end)

    def request(self) -> None:
        """Reads one batch even at depth 0. The condition must be held."""
        self._start(1)

    def _start(self, depth: int) -> None:
        # A batch outgrows its chunk if one record does.
        has_room = len(self._ready) < depth and sum(r.nbytes for r in self._ready) < self._room
        if has_room and not (self._running or self._end or self._closed):
            self._running = True
            self._pool.submit(self._read_one)

    def _read_one(self) -> None:
        rows, end = None, None
        try:
            rows = None if self._closed else next(self._batches)
        except BaseException as error:
            end = error
        with self._changed:
            self._running, self._end = False, end
            if rows:
                self._ready.append(rows)
            if self._closed:
                self._batches.close()
            self._start(self._depth)
            self._changed.notify_all()

    def __iter__(self) -> "ReadAhead":
        return self

    def __next__(self) -> Batch:
        with self._changed:
            while not self.is_ready:
                self.request()
                if not self._changed.wait(
                    _QUIET_SECONDS if self.is_live and not self._paused else None
                ):
                    self._paused = True
                    return PAUSE
            self._paused = False
            if not self._ready:
                assert self._end
                raise self._end
            rows = self._ready.popleft()
            self._start(self._depth)
            return rows

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._ready.clear()
            if not self._running:
                self._batches.close()
        if self.is_live:
            self._pool.close()


def as_they_come(
    readers: Iterator[ReadAhead], width: int, changed: threading.Condition
) -> MixedBatches:
    """Reads `width` files at once, and yields whichever batch is ready first."""
    active: deque[ReadAhead] = deque()
    paused = False
    try:
        while True:
            while len(active) < width and (reader := next(readers, None)):
                active.append(reader)
            if not active:
                return
            with changed:
                for reader in active:
                    reader.request()
                changed.wait_for(
                    lambda: any(each.is_ready for each in active),
                    None if paused else _QUIET_SECONDS,
                )
            ready = next((reader for reader in active if reader.is_ready), None)
            paused = ready is None
            if ready is None:
                yield PAUSE
            elif (rows := next(ready, None)) is None:
                active.remove(ready)
                ready.close()
            else:
                active.remove(ready)
                active.append(ready)
                yield rows
    finally:
        for reader in active:
            reader.close()
