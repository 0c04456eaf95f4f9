"""Threads whose results and errors come out in stream order."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256
"""For one purpose, however many were asked for."""


class Pool:
    """Runs jobs on daemon threads, so that one blocked on a pipe never holds up an exit.

    Jobs must not raise, nor wait for other jobs of the same pool.
    """

    def __init__(self, size: int) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._size = min(size, MOST_THREADS)
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self.unfinished = 0

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if len(self._threads) < self._size:
                self._start_thread()
            self.unfinished += 1
            self._jobs.put(job)

    def close(self, wait: float | None = 0) -> None:
        """Its threads end after the jobs so far, and later jobs start new ones."""
        with self._lock:
            threads, self._threads = self._threads, []
            jobs, self._jobs = self._jobs, SimpleQueue()
        for _ in threads:
            jobs.put(None)
        # Once Python is exiting, other threads never run again, so they would never end.
        for thread in () if sys.is_finalizing() else threads:
            if thread is not threading.current_thread():
                thread.join(wait)

    def _start_thread(self) -> None:
        try:
            thread = threading.Thread(target=self._work, args=[self._jobs], daemon=True)
            thread.start()
            self._threads.append(thread)
        except RuntimeError:  # the system allows no more threads
            if not self._threads:
                raise MemoryError from None
            self._size = len(self._threads)

    def _work(self, jobs: "SimpleQueue[Callable[[], None] | None]") -> None:
        while job := jobs.get():
            job()
            del job  # it holds a batch
            with self._lock:
                self.unfinished -= 1


_shared: dict[tuple[str, int], Pool] = {}
os.register_at_fork(after_in_child=_shared.clear)


def shared_pool(purpose: str, size: int) -> Pool:
    return _shared.get((purpose, size)) or _shared.setdefault((purpose, size), Pool(size))


def end_idle_threads() -> None:
    """Leaves none behind in a caller's process. One that is busy for long ends later."""
    for _ in range(2):  # a job of one pool may give work to another
        for pool in list(_shared.values()):
            pool.close(wait=1)


def await_idle(*purposes: str) -> None:
    """Waits a few seconds at most for these pools, each of which may give work to later ones."""
    deadline = time.monotonic() + 5
    for wanted in purposes:
        for (purpose, _), pool in list(_shared.items()):
            while purpose == wanted and pool.unfinished and time.monotonic() < deadline:
                time.sleep(0.002)


class _Task(Generic[Result]):
    def __init__(self, work: Callable[[], Result]) -> None:
        self.work: Callable[[], Result] | None = work
        self._context = copy_context()  # its caller's, as if it ran there
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def run(self) -> None:
        try:
            if work := self.work:
                self.work = None
                self._result = self._context.run(work)
        except BaseException as error:
            self._error = error
        finally:
            self._pending.release()

    def wait(self) -> None:
        with self._pending:
            pass

    def result(self) -> Result:
        with self._pending:
            if self._error:
                raise self._error
            return self._result


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    *,
    purpose: str = "compute",
    load: Callable[[Item], float] = lambda item: 0,
) -> Generator[Result, None, None]:
    """Like `map`, on threads. It reads on only while the items in flight have a `load` up to 1."""
    if threads == 1:
        yield from map(work, items)
        return
    pool = shared_pool(purpose, threads)
    tasks: deque[_Task[Result]] = deque()
    loads: deque[float] = deque()
    upcoming = iter(items)
    first: _Task[Result] | None = None  # if it is also the last, a thread would only slow it down
    position = 0
    try:
        while True:
            try:
                item = next(upcoming)
            except Exception as end:
                if first:
                    first.run()
                # What came before an error is still good, and may be all that is wanted.
                while tasks:
                    yield tasks.popleft().result()
                if isinstance(end, StopIteration):
                    return
                raise
            tasks.append(_Task(partial(work, item)))
            loads.append(load(item))
            del item
            if first:
                pool.submit(first.run)
            first = None if position or loads[0] > 1 else tasks[0]
            if not first:
                pool.submit(tasks[-1].run)
            position += 1
            while len(tasks) > 2 * min(threads, MOST_THREADS) or sum(loads) > 1:
                loads.popleft()
                yield tasks.popleft().result()
    finally:
        for task in tasks:
            task.work = None


class Backlog(Generic[Result]):
    """Work that is done on threads while its caller goes on. The results come out in order."""

    def __init__(self, purpose: str, threads: int, room: int) -> None:
        self._threads = min(threads, 4)  # each thread's heap keeps what was freed in it
        self._pool = shared_pool(purpose, self._threads) if threads > 1 else None
        self._room = room
        self._tasks: deque[tuple[_Task[Result], int]] = deque()

    def add(self, work: Callable[[], Result], size: int) -> list[Result]:
        """Waits for a thread and for `size` bytes of room, and gives what results it took."""
        results = []
        while self._tasks and (
            len(self._tasks) > self._threads  # one more waits, so that no thread idles
            or size + sum(held for _, held in self._tasks) > self._room
        ):
            results.append(self._tasks.popleft()[0].result())
        if not self._pool or size > self._room:
            return [*results, work()]
        self._tasks.append((task := _Task(work), size))
        self._pool.submit(task.run)
        return results

    def drain(self) -> Iterator[Result]:
        while self._tasks:
            yield self._tasks.popleft()[0].result()

    def close(self) -> None:
        """Drops what has not started, and waits for what has."""
        for task, _ in self._tasks:
            task.work = None
        while self._tasks and not sys.is_finalizing():
            self._tasks.popleft()[0].wait()


def prefetch(items: Iterator[Item], threads: int) -> Generator[Item, None, None]:
    """The same items, which a thread makes while the last ones are being used.

    Making one must never block for long, since closing this waits for it.
    """
    if threads == 1:
        yield from items
        return
    pool = Pool(1)
    tasks: deque[_Task[Item]] = deque()
    try:
        while True:
            while len(tasks) < 3:
                tasks.append(_Task(items.__next__))
                pool.submit(tasks[-1].run)
            try:
                yield tasks.popleft().result()
            except StopIteration:
                return
    finally:
        for task in tasks:
            task.work = None
        pool.close(wait=None)
