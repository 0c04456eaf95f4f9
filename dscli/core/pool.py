"""Threads whose results and errors come out in stream order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import cache, partial
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool:
    """Runs jobs on daemon threads, so that one blocked on a pipe never holds up an exit.

    Jobs must not raise, nor wait for other jobs of the same pool.
    """

    def __init__(self, size: int) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._size = size
        self._started = 0
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._started < self._size:
                self._start_thread()
        self._jobs.put(job)

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._work, daemon=True).start()
            self._started += 1
        except RuntimeError:  # the system allows no more threads
            if not self._started:
                raise MemoryError from None
            self._size = self._started

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # it holds a batch


@cache
def shared_pool(purpose: str, size: int) -> Pool:
    return Pool(size)


os.register_at_fork(after_in_child=shared_pool.cache_clear)


class _Task(Generic[Result]):
    def __init__(self, work: Callable[[], Result]) -> None:
        self.work: Callable[[], Result] | None = work
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def run(self) -> None:
        try:
            if work := self.work:
                self.work = None
                self._result = work()
        except BaseException as error:
            self._error = error
        finally:
            self._pending.release()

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
    is_pause: Callable[[Item], bool] = lambda item: False,
) -> Generator[Result, None, None]:
    """Like `map`, on threads. After a pause, it hands over every result before it reads on."""
    if threads == 1:
        yield from map(work, items)
        return
    pool = shared_pool(purpose, threads)
    tasks: deque[_Task[Result]] = deque()
    upcoming = iter(items)
    try:
        while True:
            try:
                item = next(upcoming)
            except Exception as end:
                # What came before an error is still good, and may be all that is wanted.
                while tasks:
                    yield tasks.popleft().result()
                if isinstance(end, StopIteration):
                    return
                raise
            tasks.append(_Task(partial(work, item)))
            pool.submit(tasks[-1].run)
            allowed = 0 if is_pause(item) else 2 * threads
            del item
            while len(tasks) > allowed:
                yield tasks.popleft().result()
    finally:
        for task in tasks:
            task.work = None
