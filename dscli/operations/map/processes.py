"""Runs a function in other processes, whose results come back in order.

They are plain subprocesses: `multiprocessing` would fork our threads, or rerun the user's script.
"""

import signal
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from dscli.batch.batches import PAUSE, Batches
from dscli.batch.steps import Step
from dscli.kernel import Fault, Rows, unpack_rows
from dscli.nodes.stream import Task
from dscli.operations.map.calls import Caller, Calls, Outcomes, Portion, portions
from dscli.runtime.errors import DscliError, StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import error_at
from dscli.runtime.pace import Pace

_IN_FLIGHT = 2
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from dscli.operations.map.worker import main; main()"
)


class _Worker:
    """`worker.py` is the other end."""

    def __init__(self, order: bytes, operation: str) -> None:
        self._operation = operation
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
        cause = f"a process of {self._operation} {how}"
        cause += " at or soon after this record" * bool(portion)
        raise _at(StorageError, portion, 0, cause)

    def outcomes(self, portion: Rows, pace: Pace, unit: int = 1) -> Iterator[Any]:
        size = 0
        while (message := self.receive(portion))[0] in ("rows", "other"):
            size += len(message[1])
            yield unpack_rows(message[1]) if message[0] == "rows" else message[1]
        match message:
            case "done", seconds:
                pace.observe(len(portion) // unit, seconds, size)
            case "fault", details:
                raise Fault(*details, PAUSE)  # type: ignore[call-arg]
            case "usage", cause:
                raise UsageError(cause)
            case _, (position, summary, traceback):
                kind = TypeConflictError if portion else UsageError
                doing = "raised" if portion else "cannot be loaded:"
                error = _at(kind, portion, position, f"the function {doing} {summary}")
                error.traceback = traceback
                raise error from Exception(f"in a process of {self._operation}:\n{traceback}")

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


def in_processes(caller: Caller, count: int) -> Calls:
    try:
        order = cloudpickle.dumps(caller)
    except Exception as error:
        raise UsageError(
            f"the function cannot be sent to another process ({error}); "
            "give a class that makes what it needs in __init__"
        ) from error
    idle: list[list[_Worker]] = []

    def calls(task: Task, batches: Batches, decoder: Step) -> Outcomes:
        workers = idle.pop() if idle else []
        try:
            if not workers:
                workers += (_Worker(order, caller.operation) for _ in range(count))
                for worker in workers:
                    yield from worker.outcomes(PAUSE, Pace())
            yield from _in_order(batches, decoder, caller.batch_size or 1, workers)
            if task.repeats:  # a model is not loaded again for each epoch
                idle.append(workers)
                workers = []
            for worker in workers:
                worker.finish()
        finally:
            for worker in workers:
                worker.close()

    return calls


def _in_order(batches: Batches, decoder: Step, unit: int, workers: list[_Worker]) -> Outcomes:
    pace, turns = Pace(), cycle(workers)
    upcoming = portions(batches, decoder, pace, unit)
    pending: deque[tuple[_Worker, Portion]] = deque()

    def received(leaving: int) -> Outcomes:
        while len(pending) > leaving:
            worker, portion = pending.popleft()
            yield from ((portion, each) for each in worker.outcomes(portion.values, pace, unit))

    while True:
        try:
            portion = next(upcoming)
        except Exception as end:
            yield from received(0)
            if isinstance(end, StopIteration):
                return
            raise
        if not portion.rows:
            yield from received(0)
            yield portion, None
            continue
        (worker := next(turns)).send(portion.values.packed())
        pending.append((worker, portion))
        yield from received(_IN_FLIGHT * len(workers) - 1)
