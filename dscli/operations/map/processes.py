"""Runs a function in other processes, whose results come back in order.

They are plain subprocesses: `multiprocessing` would fork our threads, or rerun the user's script.
"""

import signal
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from dscli.batch.batches import PAUSE, Batches
from dscli.kernel import Fault, Rows, unpack_rows
from dscli.nodes.stream import Stream, Task, Work
from dscli.operations.map.changes import Watched
from dscli.operations.map.function import Function
from dscli.runtime.errors import DscliError, StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import error_at
from dscli.runtime.pace import Pace

_IN_FLIGHT = 2
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from dscli.operations.map.worker import main; main()"
)


class _Worker:
    """`worker.py` is the other end."""

    def __init__(self, order: bytes) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
            )
        self.close = weakref.finalize(self, _end, self._process, self._pipe)
        self.send(order)

    def send(self, message: bytes | memoryview) -> None:
        with suppress(OSError):  # its death is told in the order of the stream
            self._pipe.send_bytes(message)

    def receive(self, portion: Rows) -> tuple[str, Any]:
        # A process that the function has started may hold the pipe open.
        while not self._pipe.poll(0.2) and self._process.poll() is None:
            pass
        with suppress(EOFError, OSError):
            if self._pipe.poll():
                message: tuple[str, Any] = self._pipe.recv()
                return message
        code = self._process.wait()
        how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
        cause = f"a process of map {how}" + " at or soon after this record" * bool(portion)
        raise _at(StorageError, portion, 0, cause)

    def results(self, portion: Rows, pace: Pace) -> Batches:
        size = 0
        while (message := self.receive(portion))[0] == "rows":
            size += len(message[1])
            yield unpack_rows(message[1])
        match message:
            case "done", seconds:
                pace.observe(len(portion), seconds, size)
            case "fault", details:
                raise Fault(*details, PAUSE)  # type: ignore[call-arg]
            case "usage", cause:
                raise UsageError(cause)
            case _, (position, summary, traceback):
                kind = TypeConflictError if portion else UsageError
                doing = "raised" if portion else "cannot be loaded:"
                error = _at(kind, portion, position, f"the function {doing} {summary}")
                error.traceback = traceback
                raise error from Exception(f"in a process of map:\n{traceback}")

    def finish(self) -> None:
        """Lets it end as a script does, so that its files are flushed."""
        self.send(b"")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)


def _at(kind: type[DscliError], portion: Rows, position: int, cause: str) -> DscliError:
    return error_at(kind, portion.origin(position), cause) if portion else kind(cause)


def _end(process: "subprocess.Popen[bytes]", pipe: Any) -> None:
    process.kill()
    process.wait()
    pipe.close()


def in_processes(
    function: Function, is_batched: bool, watched: Sequence[Watched], count: int
) -> Work:
    try:
        order = cloudpickle.dumps((function, is_batched, watched))
    except Exception as error:
        raise UsageError(
            f"the function cannot be sent to another process ({error}); "
            "give a class that makes what it needs in __init__"
        ) from error
    idle: list[list[_Worker]] = []

    def work(task: Task, values: Stream) -> Batches:
        workers = idle.pop() if idle else []
        try:
            if not workers:
                workers += (_Worker(order) for _ in range(count))
                for worker in workers:
                    yield from worker.results(PAUSE, Pace())
            with values.open(task) as batches:
                yield from _in_order(batches, workers)
            if task.repeats:  # a model is not loaded again for each epoch
                idle.append(workers)
                workers = []
            for worker in workers:
                worker.finish()
        finally:
            for worker in workers:
                worker.close()

    return work


def _in_order(batches: Batches, workers: list[_Worker]) -> Batches:
    pace, sent = Pace(), 0
    pending: deque[tuple[_Worker, Rows]] = deque()

    def received(leaving: int) -> Batches:
        while len(pending) > leaving:
            worker, portion = pending.popleft()
            yield from worker.results(portion, pace)

    while True:
        try:
            rows = next(batches)
        except Exception as end:
            yield from received(0)
            if isinstance(end, StopIteration):
                return
            raise
        if not rows:
            yield from received(0)
            yield PAUSE
        while rows:
            portion, rows = rows[: pace.size], rows[pace.size :]
            worker, sent = workers[sent % len(workers)], sent + 1
            worker.send(portion.packed())
            pending.append((worker, portion))
            yield from received(_IN_FLIGHT * len(workers) - 1)
